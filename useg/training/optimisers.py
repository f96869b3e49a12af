"""AdamW, and Muon (Jordan et al., 2024) for the matrices that `optimiser.muon_rate` gives it.

Each group of parameters has a `full_rate`, which the schedule scales.
"""

import math
from typing import Any

import torch
from torch import nn

from useg.training.settings import Optimiser

_MOMENTUM = 0.95
_NEWTON_SCHULZ = [(3.4445, -4.775, 2.0315)] * 5
_ADAM_UPDATE_RMS = 0.2  # so that the two optimisers' rates and decays are comparable


def optimisers(parameters: dict[str, nn.Parameter], how: Optimiser) -> list[torch.optim.Optimizer]:
    """Each of a learner's parameters goes to one of them."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    hidden = []
    for name, parameter in parameters.items():
        name = name.removeprefix("network.")
        # Norms, biases, queries and position tables do not decay.
        is_matrix = name.endswith("weight") and parameter.ndim > 1
        if is_matrix and how.muon_rate and how.is_hidden(name):
            hidden.append(parameter)
        else:
            decay = how.weight_decay if is_matrix else 0.0
            groups.setdefault((how.rate_of(name), decay), []).append(parameter)
    adamw = torch.optim.AdamW(
        [{"params": p, "full_rate": rate, "weight_decay": wd} for (rate, wd), p in groups.items()],
        fused=True,
    )
    muon = {"full_rate": how.muon_rate, "weight_decay": how.weight_decay}
    return [adamw, Muon(hidden, muon)] if hidden else [adamw]


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum of each matrix or convolution.

    torch's and timm's work in bfloat16, which is 20 times slower on CPUs that only emulate it.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        from timm.optim.muon import zeropower_via_newtonschulz as orthogonalise

        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM).flatten(1)  # [outputs, inputs]
            update = orthogonalise(ahead, len(_NEWTON_SCHULZ), _NEWTON_SCHULZ, dtype=torch.float32)
            size = group["lr"] * _ADAM_UPDATE_RMS * math.sqrt(max(ahead.shape))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=size)
