"""What a model says about itself, and where its files are. Needs no torch."""

import re
from contextlib import suppress
from http import HTTPStatus
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from useg.classes import ClassSet
from useg.errors import InputError
from useg.propandl.heads import Heads

# Swin-B is within 0.5 PQ of Swin-L on Cityscapes, with half the weights and half the queries.
_STREETS = "facebook/mask2former-swin-base-IN21k-cityscapes-panoptic"
DEFAULT_MODELS = {
    "cityscapes": _STREETS,
    "viper": _STREETS,
    "images": _STREETS,
    "coco": "facebook/mask2former-swin-base-coco-panoptic",
    "demo": str(Path(__file__).parents[1] / "demo" / "model"),
}

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
DETECTRON2_SUFFIXES = (".pkl", ".pth")

_DAY_SECONDS = 86_400
_REMEDY = "Pass --model a Hugging Face id, a model folder, or a Detectron2 .pkl or .pth file."


class ModelCard(BaseModel):
    """A model's classes, its normalisation of 0-255 RGB values, and the shape of its output."""

    model_config = ConfigDict(frozen=True)

    classes: ClassSet
    mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    queries: int = 0  # ProPanDL has none
    mask_stride: int = 4
    heads: Heads | None = None  # None for Mask2Former


def locate(model: str) -> list[Path]:
    """The local files that define a model, weights first. A hub model is downloaded once."""
    path = Path(model).expanduser()
    if path.is_file() and path.name in (CONFIG, *WEIGHTS):
        path = path.parent
    if path.is_dir():
        return _files_in(path)
    if path.is_file():
        if path.suffix.lower() not in DETECTRON2_SUFFIXES:
            raise InputError(f"{path} is not a model file that useg reads. {_REMEDY}")
        return [path]
    if not _could_be_hub_id(model):
        raise InputError(f"There is no model at {path}. {_REMEDY}")
    return _download(model)


def _files_in(folder: Path) -> list[Path]:
    weights = [folder / name for name in WEIGHTS if (folder / name).is_file()]
    if not weights or not (folder / CONFIG).is_file():
        raise InputError(f"{folder} does not hold both {CONFIG} and {WEIGHTS[0]}. {_REMEDY}")
    settings = [folder / name for name in (CONFIG, PREPROCESSOR) if (folder / name).is_file()]
    return [weights[0], *settings]


def _could_be_hub_id(model: str) -> bool:
    path = Path(model)
    is_file_name = path.suffix.lower() in (*DETECTRON2_SUFFIXES, ".safetensors", ".bin", ".json")
    is_owner_and_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) is not None
    return is_owner_and_name and not is_file_name and not path.parent.is_dir()


def _download(repository: str) -> list[Path]:
    import huggingface_hub as hub

    # A cached model is used as it is, so that a rerun needs no network and keeps its weights.
    if isinstance(config := hub.try_to_load_from_cache(repository, CONFIG), str):
        with suppress(InputError):
            return _files_in(Path(config).parent)

    # Sites that want no time-out set a vast one, which overflows in the hub's HTTP library.
    for limit in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(hub.constants, limit, min(getattr(hub.constants, limit), _DAY_SECONDS))

    def exists(name: str) -> bool:
        # Unlike a download, this request is not retried, so an unreachable hub fails at once.
        try:
            url = hub.hf_hub_url(repository, name)
            hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        except hub.errors.HfHubHTTPError as error:
            if error.response.status_code != HTTPStatus.NOT_FOUND or name == CONFIG:
                raise
            return False
        return True

    try:
        settings = [name for name in (CONFIG, PREPROCESSOR) if exists(name)]
        for name in (*settings, *islice(filter(exists, WEIGHTS), 1)):
            folder = Path(hub.hf_hub_download(repository, name)).parent
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"{repository} is not a local path, and downloading it from Hugging Face failed "
            f"({type(error).__name__}).\n{_REMEDY}"
        ) from error
    return _files_in(folder)
