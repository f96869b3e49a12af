"""Choosing a device, and the settings under which it gives exact, repeatable results."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from useg.errors import InputError


def choose_device(asked: str | None) -> str:
    """The device that was asked for if it exists; by default CUDA where there is one, else CPU."""
    if asked is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else [])]
    name = asked.strip().lower()
    if name not in present:
        raise InputError(
            f"There is no device {asked!r} here. Pass --device {' or '.join(present)}."
        )
    return name


@contextmanager
def inferring(device: torch.device, dtype: torch.dtype) -> Iterator[None]:
    """No gradients, the given precision, no TF32, and cuDNN kernels that repeat their results."""
    cudnn = torch.backends.cudnn
    exact = _with_settings(
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
        (cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (cudnn, "benchmark", False),
        (cudnn, "deterministic", True),
    )
    with exact, torch.no_grad(), torch.autocast(device.type, dtype, dtype != torch.float32):
        yield


@contextmanager
def repeatable_gradients() -> Iterator[None]:
    """By default, threads add their parts of a gradient in whichever order they finish."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")  # under "warn", attention keeps its racing kernel
    try:
        with _with_settings(
            (torch.backends.cudnn, "benchmark", False),
            (torch.utils.deterministic, "fill_uninitialized_memory", False),
        ):
            yield
    finally:
        torch.set_deterministic_debug_mode(before)


@contextmanager
def _with_settings(*wanted: tuple[object, str, object]) -> Iterator[None]:
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in wanted]
    try:
        for setting in wanted:
            setattr(*setting)
        yield
    finally:
        for setting in before:
            setattr(*setting)
