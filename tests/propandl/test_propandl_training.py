from pathlib import Path

import pytest
import torch
import typer
from typer.testing import CliRunner

from tests.training.conftest import write_scenes
from tests.training.test_training import train_in_two_processes, train_until, weights
from useg.classes import CITYSCAPES, ClassSet
from useg.errors import InputError
from useg.models.card import DEFAULT_MODELS
from useg.models.loading import describe, load_model, save_model
from useg.propandl import segment
from useg.propandl.predictor import Predictor
from useg.training.config import read_config
from useg.training.loop import train
from useg.training.propandl import fitting
from useg.training.propandl.family import ProPanDLFamily
from useg.training.propandl.start import starting_model
from useg.training.splits import open_split
from useg_cli import train as command

EXAMPLES = Path(__file__).parents[2] / "example_configs/train/propandl"


@pytest.fixture(autouse=True)
def short_fit(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS_PER_EPOCH", 4)


@pytest.mark.parametrize("semantic", ["softmax", "temperature", "evidential"])
@pytest.mark.parametrize("spatial", ["point", "varnet", "samplenet"])
def test_each_pairing_takes_a_step_saves_and_loads(tiny, semantic, spatial):
    everywhere = {"foreground_only": False}  # an untrained network may find no thing
    config = tiny(semantic=semantic, spatial=spatial, postprocessing=everywhere)
    before = starting_model(config, CITYSCAPES)[0].state_dict()
    train(config)
    network, card = load_model(str(config.out))
    assert (card.heads.semantic, card.heads.spatial) == (semantic, spatial)
    assert (card.heads.temperature != 1) == (semantic == "temperature")
    assert (card.heads.max_variance != 1) == (spatial != "point")
    outputs = {k: v for k, v in network.named_parameters() if k.endswith("output.weight")}
    assert len(outputs) == 3 and all(
        (v != before[k]).flatten(1).any(1).all() for k, v in outputs.items()
    )


def test_it_overfits_and_the_largest_training_variance_is_one(tiny, data):
    config = tiny(
        spatial="samplenet",
        steps=120,
        held_out=0,
        augmentation={"scale": [1, 1], "flip": False},
        loss={"stride": 2},
        optimiser={"rate": 0.01, "output_factor": 3},
        validation={"limit": 2},
    )
    (score,) = train(config).scores
    assert score.pq > 0.8 and score.pq_things > 0.7
    network, card = load_model(str(config.out))
    heads = card.heads.model_copy(update={"max_variance": 2 * card.heads.max_variance})
    maps = [
        segment(Predictor(network, card).planes(image), (64, 96), (64, 96), CITYSCAPES, heads).maps
        for image, _ in open_split("cityscapes", data, "train").share(0, 1)
    ]
    assert max(found["spatial_uncertainty"].max() for found in maps) == pytest.approx(0.5)


def test_resuming_gives_the_bits_of_an_unbroken_run(tiny, tmp_path):
    settings = {"semantic": "evidential", "spatial": "samplenet", "loss": {"stride": 2}}
    settings |= {"steps": 5, "save_every": 2, "accumulation": 2, "precision": "bfloat16"}
    whole = tiny(**settings, out=tmp_path / "whole")
    broken = tiny(**settings, validation={"limit": 1, "every": 2})
    train(whole)
    train_until(broken, 3)
    steps = []
    train(broken, lambda progress: steps.append(progress.step))
    assert steps == [3, 4, 5] and describe(str(broken.out)) == describe(str(whole.out))
    torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0)


@pytest.mark.usefixtures("one_thread")
def test_two_processes_train_and_fit_as_one(tiny, data, tmp_path, monkeypatch):
    monkeypatch.undo()
    write_scenes(data, "train", 4)
    settings = {"semantic": "temperature", "spatial": "varnet", "held_out": 0.5}
    settings |= {"postprocessing": {"foreground_only": False}, "device": "cpu"}
    one, two = tiny(**settings, accumulation=2, out=tmp_path / "one"), tiny(**settings)
    train_in_two_processes(two, monkeypatch)
    train(one)
    expected, found = (describe(str(config.out)).heads for config in (one, two))
    assert found.temperature == pytest.approx(expected.temperature, rel=0.01)
    assert found.max_variance == pytest.approx(expected.max_variance, rel=0.01)
    expected, found = (dict(load_model(str(c.out))[0].named_parameters()) for c in (one, two))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


def test_swapped_offsets_start_apart_at_the_old_one(tiny, tmp_path):
    donor, card = starting_model(tiny(), CITYSCAPES)
    torch.nn.init.normal_(donor.offset_head.output.weight)
    save_model(donor, card, tmp_path / "donor")
    config = tiny(checkpoint=str(tmp_path / "donor"), spatial="samplenet", frozen=["backbone"])
    others = ClassSet(("road", "car"), (False, True))
    network, card = starting_model(config, others)
    samples = network.offset_head.output.weight.unflatten(0, (3, 2))
    assert len(samples.unique(dim=0)) == 3 and network.class_head.output.out_channels == 2
    assert (samples - donor.offset_head.output.weight).abs().max() < 0.01

    train(config)
    old, new = donor.state_dict(), weights(config)
    kept = {name for name in old if old[name].equal(new[name])}
    assert kept == {name for name in old if name.startswith("backbone.")}


def test_a_temperature_keeps_the_weights_and_sees_only_held_out_images(
    tiny, data, tmp_path, caplog
):
    source = tiny(spatial="varnet", postprocessing={"foreground_only": False})
    train(source)
    training, _ = ProPanDLFamily(source).hold_out(open_split("cityscapes", data, "train"))
    (learnt,) = training.items
    (data / learnt.frame.file).write_bytes(b"")  # reading it would warn

    app, out = typer.Typer(), tmp_path / "ts"
    app.command()(command.train)
    options = {"family": "propandl", "semantic": "temperature", "steps": 0, "out": out}
    options |= {"dataset": "cityscapes", "data": data, "checkpoint": source.out}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    assert "step 0/0  PQ" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "PQ" not in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    before, after = (describe(str(folder)).heads for folder in (source.out, out))
    assert after.name == "VarNet + TS" and after.temperature != 1 and not caplog.records
    assert after.model_copy(update={"semantic": "softmax", "temperature": 1}) == before
    assert len({(folder / "model.safetensors").read_bytes() for folder in (source.out, out)}) == 1

    config = tiny(checkpoint=str(source.out), semantic="temperature", held_out=0.5)
    ProPanDLFamily(config).start(CITYSCAPES)
    assert "held_out = 0.02" in caplog.text
    with pytest.raises(InputError, match=r"has not learnt VarNet \+ EDL"):
        starting_model(tiny(checkpoint=str(source.out), semantic="evidential", steps=0), CITYSCAPES)


def test_held_out_images_do_not_depend_on_the_seed(tiny, data):
    write_scenes(data, "train", 8)
    split = open_split("cityscapes", data, "train")
    (rest, few), (_, more) = (
        ProPanDLFamily(tiny(held_out=share, seed=seed)).hold_out(split)
        for seed, share in enumerate([0.2, 0.5])
    )
    assert (len(rest.items), len(few.items)) == (6, 2) and set(few.items) < set(more.items)
    assert set(rest.items) | set(few.items) == set(split.items)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": {"dice": 1}}, "'loss.dice' is a setting of mask2former"),
        ({"architecture": {"queries": 9}}, "'architecture.queries' is a setting of mask2former"),
        ({"family": None}, 'set family = "propandl"'),
        ({"family": "deeplab"}, "Choose mask2former or propandl"),
        ({"loss": {"center": 1}}, "Did you mean 'centre'"),
        ({"semantic": "edl"}, "semantic: .*'evidential'"),
        ({"postprocessing": {"centre_window": 4}}, "centre_window: must be odd"),
        ({"steps": 0}, "name a checkpoint"),
        ({"semantic": "temperature", "held_out": 0}, "held_out above 0"),
        ({"checkpoint": DEFAULT_MODELS["demo"]}, "is a Mask2Former, which cannot start"),
    ],
)
def test_bad_settings_name_their_remedy(tiny, changes, message):
    with pytest.raises(InputError, match=message):
        train(tiny(**changes))


def test_the_examples_are_whole_and_the_papers_cover_all_pairings():
    assert all(read_config(path, {}).dataset for path in EXAMPLES.glob("*.toml"))
    configs = {c.out: c for c in (read_config(path, {}) for path in EXAMPLES.glob("paper/*.toml"))}
    pairings = {
        (c.semantic, c.spatial or (c.checkpoint and configs[Path(c.checkpoint)].spatial))
        for c in configs.values()
    }
    assert len(pairings) == 9
