import pytest

from tests.training.conftest import data  # noqa: F401
from useg.training.config import read_config

SIZES = {
    "backbone": "resnet10t",
    "backbone_options": {"stem_width": 8, "channels": [8, 8, 16, 16]},
    "pyramid_width": 8,
    "pyramid_rates": [2],
    "skip_widths": [8, 8],
    "semantic_width": 16,
    "instance_width": 16,
    "instance_head_width": 16,
}


@pytest.fixture
def tiny(data, tmp_path):  # noqa: F811
    """Makes the config of a tiny training. A section given as a dict is merged into its own."""
    base = {
        "family": "propandl",
        "dataset": "cityscapes",
        "data": data,
        "out": tmp_path / "model",
        "steps": 1,
        "batch": 2,
        "samples": 3,
        "architecture": SIZES,
        "postprocessing": {"centre_sigma": 4, "least_stuff_area": 0},
        "augmentation": {"crop": [64, 96]},
        "optimiser": {"warmup_steps": 0},
        "validation": {"limit": 0},
    }

    def make(**changes):
        values = base | changes
        for name, value in changes.items():
            if isinstance(value, dict):
                values[name] = base.get(name, {}) | value
        if "checkpoint" in changes:
            values["architecture"] = None
        return read_config(None, {k: v for k, v in values.items() if v is not None})

    return make
