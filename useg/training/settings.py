"""The training settings that both model families have."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from useg.recipe import PAD_MULTIPLE, Precision

CropSide = Annotated[int, Field(ge=64, le=4096, multiple_of=PAD_MULTIPLE)]
Scale = Annotated[float, Field(ge=0.01, le=16)]
Share = Annotated[float, Field(ge=0, le=1)]

_OUTPUT_LAYERS = ("classify", "per_pixel", "attention.offsets", "attention.weights", "_head.output")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Augmentation(Section):
    crop: tuple[CropSide, CropSide] = (512, 1024)  # height, width
    scale: tuple[Scale, Scale] = (0.5, 2.0)  # of the size at which inference sees the image
    flip: bool = True
    colour_jitter: Share = 1.0
    class_balance: Share = 0.0  # share of crops placed on a uniformly drawn class of the image

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.scale[0] > self.scale[1]:
            raise ValueError("write scale as [smallest, largest]")
        return self


class Optimiser(Section):
    rate: PositiveFloat = 1e-4
    backbone_factor: PositiveFloat = 0.1
    weight_decay: NonNegativeFloat = 0.05
    warmup_steps: int = Field(0, ge=0)
    clip_norm: PositiveFloat | None = 0.01
    muon_rate: PositiveFloat | None = None  # in place of `rate`, for the head's hidden matrices

    def rate_of(self, parameter: str) -> float:
        return self.rate * (self.backbone_factor if parameter.startswith("backbone.") else 1)

    def is_hidden(self, parameter: str) -> bool:
        """Whether its layer is in the head, and gives features rather than logits or offsets."""
        layer = parameter.rpartition(".")[0]
        return not layer.startswith("backbone") and not layer.endswith(_OUTPUT_LAYERS)


class Validation(Section):
    split: str = "val"
    every: int = Field(5000, ge=1)
    limit: int | None = Field(None, ge=0)  # 0 turns validation off


class Training(Section):
    """Each family adds its own `architecture`, `loss` and `family`, and may change the defaults."""

    dataset: str | None = None
    data: Path | None = None
    split: str = "train"
    out: Path | None = None

    backbone: str | None = None
    checkpoint: str | None = None
    architecture: BaseModel
    frozen: tuple[str, ...] = ()  # modules, such as "backbone.stem"

    steps: int = Field(90_000, ge=1, le=10**8)
    batch: int = Field(16, ge=1, le=4096)  # images a step, over all processes and passes
    accumulation: int = Field(1, ge=1)  # passes that each process splits its share into
    seed: int = Field(0, ge=0, lt=2**32)
    precision: Precision | None = None
    device: str | None = None
    workers: int | None = Field(None, ge=0, le=256)
    save_every: int = Field(1000, ge=1)
    half_weights: bool = False

    augmentation: Augmentation = Augmentation()
    optimiser: Optimiser = Optimiser()
    validation: Validation = Validation()

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.checkpoint and "architecture" in self.model_fields_set:
            raise ValueError("a checkpoint has its own sizes; remove [architecture] or checkpoint")
        if self.backbone and self.has_random_backbone:
            raise ValueError(
                "a backbone has its own sizes; remove architecture.backbone or backbone"
            )
        return self

    @property
    def has_random_backbone(self) -> bool:
        return "backbone" in self.architecture.model_fields_set

    def decisive_settings(self) -> dict[str, Any]:
        """The settings that the trained weights depend on, by dotted name."""
        incidental = {"data", "out", "device", "workers", "save_every", "validation"}
        settings = self.model_dump(mode="json", exclude=incidental)
        settings["architecture"]["backbone"] = (
            settings["architecture"]["backbone"] if self.has_random_backbone else None
        )
        for name, section in list(settings.items()):
            if isinstance(section, dict):
                settings |= {f"{name}.{key}": value for key, value in settings.pop(name).items()}
        return settings
