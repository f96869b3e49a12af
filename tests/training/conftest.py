import cv2
import numpy as np
import pytest

from useg.training.config import TrainConfig

SKY, ROAD, CAR = (70, 130, 230), (90, 90, 90), ((220, 40, 40), (240, 220, 30))


def write_scenes(root, split, count):
    """Synthetic 64×96 scenes in Cityscapes' layout: sky, road and two cars."""
    for number in range(count):
        image, label = np.empty((64, 96, 3), np.uint8), np.empty((64, 96), np.uint16)
        horizon, left = 20 + 4 * number, 4 + 8 * (number % 2)
        for place, colour, label_id in (
            (np.s_[:horizon], SKY, 23),
            (np.s_[horizon:], ROAD, 7),
            (np.s_[28:56, left : left + 30], CAR[0], 26000),
            (np.s_[28:56, left + 52 : left + 82], CAR[1], 26001),
        ):
            image[place], label[place] = colour, label_id
        name = f"{split}/town/town_{number:06}_000019"
        for file, pixels in (
            (f"leftImg8bit/{name}_leftImg8bit.png", image[..., ::-1]),
            (f"gtFine/{name}_gtFine_instanceIds.png", label),
        ):
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(root / file), pixels)


@pytest.fixture
def data(tmp_path):
    for split in ("train", "val"):
        write_scenes(tmp_path / "data", split, 2)
    return tmp_path / "data"


@pytest.fixture
def tiny(data, tmp_path):
    """Makes the config of a tiny training. A section given as a dict is merged into its own."""
    base = {
        "dataset": "cityscapes",
        "data": data,
        "out": tmp_path / "model",
        "steps": 4,
        "batch": 2,
        "save_every": 2,
        "architecture": {
            "backbone": {
                "family": "resnet",
                "bottleneck": False,
                "stem": 8,
                "widths": [8, 8, 16, 16],
                "depths": [1, 1, 1, 1],
            },
            "width": 16,
            "heads": 2,
            "encoder_layers": 1,
            "encoder_ffn": 32,
            "decoder_layers": 1,
            "decoder_ffn": 32,
            "queries": 6,
        },
        "augmentation": {"crop": [64, 96]},
        "loss": {"points": 128},
        "optimiser": {"rate": 1e-3},
        "validation": {"limit": 0},
    }

    def make(**changes):
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = base[name] | value
        return TrainConfig(**{k: v for k, v in (base | changes).items() if v is not None})

    return make
