"""Mixed-precision training that stays fast on a CPU without bfloat16 instructions.

There, torch emulates a bfloat16 matrix product, which is many times slower than float32.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from sidecode_server.models.mixture.networks import CPU_HAS_BFLOAT16

_CPU_DTYPE = torch.bfloat16 if CPU_HAS_BFLOAT16 else torch.float32
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


def enable_autocast(device_type: str = "cpu") -> torch.autocast:
    """Return a context that computes in bfloat16 if the device supports it natively."""
    enabled = device_type != "cpu" or CPU_HAS_BFLOAT16
    return torch.autocast(device_type, torch.bfloat16, enabled=enabled)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates (Jordan et al., 2024), scaled as AdamW's.

    `torch.optim.Muon` orthogonalizes in bfloat16 on every CPU.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, momentum: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay, "momentum": momentum})

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            if (gradient := matrix.grad) is None:
                continue
            average = self.state[matrix].setdefault("average", torch.zeros_like(gradient))
            average.lerp_(gradient, 1 - group["momentum"])
            update = _orthogonalize_matrix(gradient.lerp(average, group["momentum"]))
            matrix.detach().mul_(1 - group["lr"] * group["weight_decay"]).add_(
                update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5
            )


def _orthogonalize_matrix(matrix: Tensor, iteration_count: int = 4) -> Tensor:
    """Move the singular values of `matrix` towards 1 by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T, iteration_count).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    result: Tensor = (matrix / matrix.norm().clamp(min=1e-7)).to(_CPU_DTYPE)
    for _ in range(iteration_count):
        gram = result @ result.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, polynomial, result, beta=linear)
    return result
