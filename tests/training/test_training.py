import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from useg.classes import CITYSCAPES, ClassSet
from useg.errors import InputError
from useg.models.loading import load_model, save_model
from useg.training import folder
from useg.training.config import TrainConfig
from useg.training.loop import train
from useg.training.start import starting_model
from useg.training.trainer import rate_factor

SWIN = {"family": "swin", "width": 8, "depths": [1] * 4, "heads": [1] * 4, "window": 4}
DINOV2 = {"family": "dinov2", "width": 32, "depth": 4, "heads": 1, "grid": 4}
MUON = {"muon_rate": 3e-3}


def weights(config):
    return load_file(config.out / "model.safetensors")


def train_until(config, step):
    def interrupt(progress):
        if progress.step == step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(config, interrupt)


def train_in_two_processes(config, monkeypatch):
    script = (
        "import json, sys; from useg.training import config, loop;"
        "loop.train(config.read_config(None, json.loads(sys.argv[1])))"
    )
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    program = [sys.executable, "-c", script, config.model_dump_json(exclude_unset=True)]
    subprocess.run([*torchrun, *loopback, *program], check=True, timeout=300)


@pytest.mark.parametrize("backbone", [None, SWIN, DINOV2], ids=["resnet", "swin", "dinov2"])
def test_each_family_overfits_two_images(tiny, backbone):
    config = tiny(
        architecture={"width": 32} | ({"backbone": backbone} if backbone else {}),
        steps=100,
        save_every=100,
        augmentation={"scale": [1, 1], "flip": False, "colour_jitter": 0},
        optimiser={"rate": 5e-3, "backbone_factor": 0.5},
        validation={"limit": 2},
    )
    (score,) = train(config).scores
    print(score)
    assert score.images == 2 and score.pq > 0.8 and score.pq_things > 0.7


@pytest.mark.parametrize(
    "precision, backbone",
    [("float32", None), ("bfloat16", None), ("float16", None), (None, SWIN), (None, DINOV2)],
    ids=["float32", "bfloat16", "float16", "swin", "dinov2"],
)
def test_resuming_gives_the_bits_of_an_unbroken_run(tiny, tmp_path, precision, backbone):
    settings = {"precision": precision, "steps": 5, "accumulation": 2, "loss": {"pixel": 1}}
    settings |= {"architecture": {"backbone": backbone}} if backbone else {"optimiser": MUON}
    whole = tiny(**settings, out=tmp_path / "whole")
    broken = tiny(**settings, validation={"limit": 1, "every": 2})
    train(whole)
    train_until(broken, 3)
    steps = []
    record = train(broken, lambda progress: steps.append(progress.step))
    assert steps == [3, 4, 5] and [score.step for score in record.scores] == [2, 4, 5]
    torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0)
    assert not (broken.out / folder.STATE).exists()
    assert train(broken, pytest.fail) == record


def test_accumulation_equals_one_large_pass(tiny, tmp_path):
    losses = {1: [], 2: []}
    for passes, seen in losses.items():
        config = tiny(
            device="cpu",  # a GPU's products round by the size of the batch
            architecture={"backbone": DINOV2},  # no batch norm, and nothing random
            loss={"points": "all", "pixel": 1},
            accumulation=passes,
            out=tmp_path / str(passes),
        )
        train(config, lambda progress, seen=seen: seen.append(progress.loss))
    assert losses[2] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.usefixtures("one_thread")
def test_two_processes_train_as_one(tiny, tmp_path, monkeypatch):
    settings = {"architecture": {"backbone": DINOV2}, "batch": 4, "validation": {"limit": 2}}
    settings |= {"device": "cpu"}
    one = tiny(**settings, accumulation=4, out=tmp_path / "one")
    two = tiny(**settings, accumulation=2)
    train_in_two_processes(two, monkeypatch)
    (expected,) = train(one).scores
    (found,) = folder.Record.model_validate_json((two.out / folder.RECORD).read_text()).scores
    assert found.model_dump() == pytest.approx(expected.model_dump(), abs=0.01)
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-4)


def test_a_changed_setting_or_dataset_is_refused(tiny, data):
    train_until(tiny(), 2)
    with pytest.raises(InputError, match=r"optimiser.rate was 0.001, now 0.002"):
        train(tiny(optimiser={"rate": 2e-3}))
    moved = data.rename(data.with_name("moved"))
    train_until(tiny(data=moved, save_every=1), 3)
    for file in moved.glob("*/train/town/town_000001*"):
        file.unlink()
    with pytest.raises(InputError, match="images was 2"):
        train(tiny(data=moved))


def test_other_files_are_never_overwritten(tiny):
    config = tiny()
    save_model(*starting_model(tiny(seed=1), CITYSCAPES), config.out)
    before = (config.out / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="already holds other files"):
        train(config)
    assert (config.out / "model.safetensors").read_bytes() == before


def test_a_busy_folder_and_a_lost_state_are_refused(tiny):
    config = tiny()
    with folder.claimed(config.out), pytest.raises(InputError, match="Another training"):
        train(config)
    train_until(config, 2)
    state = config.out / folder.STATE
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        train(config)
    state.unlink()
    with pytest.raises(InputError, match="--checkpoint"):
        train(config)


def test_a_checkpoint_keeps_its_class_head_only_for_the_same_classes(tiny, tmp_path):
    source = tiny()
    train(source)
    config, old = tiny(architecture=None, checkpoint=str(source.out)), weights(source)
    torch.testing.assert_close(starting_model(config, CITYSCAPES)[0].state_dict(), old)

    others = ClassSet(CITYSCAPES.names[::-1], CITYSCAPES.is_thing[::-1])
    network, card = starting_model(config, others)
    changed = {name for name, value in network.state_dict().items() if not value.equal(old[name])}
    assert changed == {"query_decoder.classify.weight", "query_decoder.classify.bias"}
    assert card.classes == others


def test_a_head_moves_to_a_pretrained_backbone(tiny, tmp_path):
    import timm

    resnet = timm.create_model("resnet18", channels=(8, 16, 24, 32))
    (tmp_path / "resnet").mkdir()
    (tmp_path / "resnet/config.json").write_text("{}")
    save_file(resnet.state_dict(), tmp_path / "resnet/model.safetensors")
    donor, card = starting_model(tiny(seed=1, architecture={"backbone": SWIN}), CITYSCAPES)
    save_model(donor, card, tmp_path / "donor")
    paths = {"backbone": str(tmp_path / "resnet"), "checkpoint": str(tmp_path / "donor")}
    network, _ = starting_model(tiny(architecture=None, **paths), CITYSCAPES)
    assert network.backbone.stem.weight.equal(resnet.conv1.weight)
    assert network.query_decoder.queries.equal(donor.query_decoder.queries)


def test_frozen_modules_keep_weights_and_statistics(tiny):
    config = tiny(frozen=["backbone.stem"])
    before = starting_model(config, CITYSCAPES)[0].state_dict()
    train(config)
    after = load_model(str(config.out))[0].state_dict()
    kept = {name for name in before if before[name].equal(after[name])}
    assert kept == {name for name in before if name.startswith("backbone.stem.")}


def test_the_rate_warms_up_and_decays():
    config = TrainConfig(steps=100, optimiser={"warmup_steps": 3})
    rates = [rate_factor(step, config) for step in (0, 3, 50, 99)]
    assert rates == pytest.approx([0.25, 0.97**0.9, 0.5**0.9, 0.01**0.9])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"accumulation": 3}, "does not split evenly"),
        ({"out": None}, "needs --out"),
        ({"frozen": ["stem"]}, "It has backbone.stem"),
        ({"loss": {"stuff_queries": True}}, "Raise architecture.queries"),
        ({"optimiser": {"rate": 1e30}}, "diverged"),
    ],
)
def test_bad_settings_name_their_remedy(tiny, changes, message):
    with pytest.raises(InputError, match=message):
        train(tiny(**changes))
