import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import useg.demo
from useg.datasets.demo import Demo
from useg.errors import InputError
from useg.models.loading import describe, load_model
from useg.training.config import read_config
from useg.training.loop import train
from useg.training.mask2former import Mask2FormerFamily
from useg.training.processes import joined
from useg.training.splits import open_split
from useg.training.validation import validate
from useg_cli import train as command

EXAMPLES = Path(__file__).parents[2] / "example_configs/train"
DEMO_MODEL = Path(useg.demo.__file__).parent / "model"


def test_options_alone_train_a_model_with_a_new_class_head(data, tmp_path):
    app = typer.Typer()
    app.command()(command.train)
    out = tmp_path / "new folder/model"
    options = {"dataset": "cityscapes", "data": data, "out": out, "checkpoint": DEMO_MODEL}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    result = CliRunner().invoke(app, [*arguments, "--steps=1", "--batch=1"], catch_exceptions=False)
    assert "step 1/1  loss" in result.output and "PQ" in result.output
    assert f"--model {out}" in result.output
    assert len(describe(str(out)).classes) == 19


def test_options_override_the_file_and_leave_the_rest():
    config = read_config(EXAMPLES / "demo.toml", {"steps": 7})
    assert config.steps == 7 and config.batch == 4 and config.has_random_backbone


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_examples_are_whole(path):
    config = read_config(path, {})
    assert config.dataset and config.out == Path("models", path.stem)


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("[optimiser]\nrat = 1", {}, "rate"),
        ("[optimiser]\nrate = nan", {}, "finite"),
        ("[augmentation]\ncrop = [100, 128]", {}, "multiple of 32"),
        ("[augmentation]\nscale = [2, 1]", {}, "smallest"),
        ("", {"steps": 0}, "steps: "),
        ("", {"precision": "half"}, "precision.*bfloat16"),
        ("[architecture]\nwidth = 64", {"checkpoint": "x"}, "own sizes"),
        ("[architecture.backbone]\nfamily = 'swin'", {"backbone": "x"}, "own sizes"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, options, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config(tmp_path / "c.toml", options)


def test_a_dataset_without_labels_is_refused(tiny, data):
    with pytest.raises(InputError, match="no labels"):
        train(tiny(dataset="images", data=data / "leftImg8bit/train/town"))


def test_the_command_imports_nothing_heavy():
    code = "import sys, useg_cli.train; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_demo_model_is_small_good_and_made_by_its_config(tmp_path):
    assert sum(file.stat().st_size for file in DEMO_MODEL.iterdir()) < 5_000_000
    recorded = json.loads((DEMO_MODEL / "training.json").read_text())["settings"]
    settings = read_config(EXAMPLES / "demo.toml", {}).decisive_settings()
    assert settings == {name: recorded.get(name) for name in settings}
    network, card = load_model(str(DEMO_MODEL))
    assert card.classes == Demo.classes
    with joined("cpu") as processes:
        segment = Mask2FormerFamily.segmenter(network, card, "cpu")
        score = validate(segment, open_split("demo", tmp_path, "val", 6), processes, 0)
    assert score.pq > 0.7
