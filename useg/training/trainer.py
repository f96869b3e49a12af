"""One optimiser step, and the state that the next one depends on."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from useg.errors import InputError
from useg.sampling.devices import repeatable_gradients
from useg.training.family import Learner
from useg.training.optimisers import optimisers
from useg.training.processes import Processes
from useg.training.settings import Training

DECAY_POWER = 0.9


class Trainer:
    def __init__(self, learner: Learner, config: Training, processes: Processes) -> None:
        self.learner, self.config, self.processes = learner, config, processes
        device = processes.device
        self.dtype = _autocast_dtype(config.precision, device)
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)

        if processes.count > 1 and device.type == "cuda":
            # torch's own would drop the activations that timm keeps inside its norms.
            from timm.layers import convert_sync_batchnorm

            convert_sync_batchnorm(learner)
        learner.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        _freeze(learner.network, config.frozen)
        self.trained = {k: v for k, v in learner.named_parameters() if v.requires_grad}
        self.optimisers = optimisers(self.trained, config.optimiser)
        self.parallel = DistributedDataParallel(learner) if processes.count > 1 else None

    @repeatable_gradients()
    def step(self, step: int, epoch: int, examples: list[Any]) -> float:
        """Learn from this process's share of the batch of `step`. Returns the batch's loss."""
        config, processes = self.config, self.processes
        for group in (group for each in self.optimisers for group in each.param_groups):
            group["lr"] = group["full_rate"] * rate_factor(step, config)
        divisors = processes.sum(self.learner.divisors(examples).to(processes.device))
        weights = 1 / divisors.clamp(min=1)
        total = weights.new_zeros(())
        size = len(examples) // config.accumulation
        for first in range(0, len(examples), size):
            # Seeded by position, so that no generator's state has to be saved.
            position = config.seed, step, processes.rank * len(examples) + first
            torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))
            is_last = first + size == len(examples)
            with self.parallel.no_sync() if self.parallel and not is_last else nullcontext():
                loss = self._loss_sums(examples[first : first + size], epoch) @ weights
                self.scaler.scale(loss * processes.count).backward()  # DDP takes the mean
            total += loss.detach()

        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        limit = config.optimiser.clip_norm or math.inf
        norm = nn.utils.clip_grad_norm_(self.trained.values(), limit)
        # In float16 the scaler expects overflows: it skips the step and lowers its scale.
        if not norm.isfinite() and (not self.scaler.is_enabled() or self.scaler.get_scale() < 1):
            raise InputError(
                f"Training diverged at step {step + 1}. "
                'Lower optimiser.rate, or set precision = "float32".'
            )
        if norm.isfinite():  # for all optimisers or none, as clipping spreads an overflow
            for optimiser in self.optimisers:
                self.scaler.step(optimiser)
        self.scaler.update()
        self.learner.zero_grad()
        return processes.sum(total).item()

    def _loss_sums(self, examples: list[Any], epoch: int) -> Tensor:
        device = self.processes.device
        examples = [e._make(part.to(device, non_blocking=True) for part in e) for e in examples]
        with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            outputs = (self.parallel or self.learner)(torch.stack([e.image for e in examples]))
        return self.learner.loss_sums(outputs, examples, epoch)

    def state(self) -> dict[str, Tensor]:
        """Weights, batch-norm statistics, the optimisers' moments and the float16 loss scale."""
        state = {f"learner/{name}": value for name, value in self.learner.state_dict().items()}
        for name, parameter, optimiser in self._optimised():
            for key, value in optimiser.state[parameter].items():
                state[f"moments/{name}/{key}"] = value
        for key, value in self.scaler.state_dict().items():
            state[f"scaler/{key}"] = torch.tensor(value)
        return {name: value.detach().cpu().contiguous() for name, value in state.items()}

    def load_state(self, state: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        self.learner.load_state_dict(under("learner/"))
        for name, parameter, optimiser in self._optimised():
            # The fused update reads a moment in its parameter's memory layout.
            optimiser.state[parameter] = {
                key: parameter.new_tensor(value.item())
                if key == "step"
                else torch.empty_like(parameter).copy_(value)
                for key, value in under(f"moments/{name}/").items()
            }
        self.scaler.load_state_dict({key: value.item() for key, value in under("scaler/").items()})

    def _optimised(self) -> Iterator[tuple[str, nn.Parameter, torch.optim.Optimizer]]:
        names = {parameter: name for name, parameter in self.trained.items()}
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                yield from ((names[each], each, optimiser) for each in group["params"])


def rate_factor(step: int, config: Training) -> float:
    """A linear warm-up times a polynomial decay, for steps counted from 0."""
    warmup = min(1, (step + 1) / (config.optimiser.warmup_steps + 1))
    return warmup * (1 - step / config.steps) ** DECAY_POWER


def _autocast_dtype(precision: str | None, device: torch.device) -> torch.dtype:
    if precision:
        return getattr(torch, precision)
    if device.type == "cpu":
        return torch.float32  # most CPUs only emulate the 16-bit types
    is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_native else torch.float16


def _freeze(network: nn.Module, names: tuple[str, ...]) -> None:
    modules = {name: module for name, module in network.named_modules() if name}
    for name in names:
        if name not in modules:
            parts = ", ".join(part for part in modules if part.rpartition(".")[0] == "backbone")
            raise InputError(f"frozen names {name!r}, which the network lacks. It has {parts}.")
        modules[name].requires_grad_(False).eval()
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("frozen names the whole network. Leave a part to train.")
