"""Gradient descent, for either network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_POSITIONS_DECAY = 3  # Times that of the other weights: each is learnt from few values.
_WARMING_SHARE = 0.04


class Trainer:
    """Muon for the matrices inside, which needs fewer examples than Adam, and Adam for the rest."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._network = network
        named = dict(network.named_parameters())
        inside = [name for name in named if name.startswith(("first.w", "hidden."))]
        matrices = [named.pop(name) for name in inside if named[name].ndim == 2]
        decays = {"places": _POSITIONS_DECAY * decay}
        groups = [
            {"params": [it], "weight_decay": decays.get(name, decay)} for name, it in named.items()
        ]
        self._optimisers: tuple[torch.optim.Optimizer, ...] = (
            torch.optim.Muon(
                matrices, weight_decay=decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True),
        )

    @torch.enable_grad()
    def descend(self, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
        """The rate rises to `rate`, then falls to nothing."""
        for step in range(steps):
            pace = min((step + 1) / (_WARMING_SHARE * steps + 1), 1 - step / steps)
            self._network.zero_grad()
            torch.autograd.backward(loss())
            size = nn.utils.clip_grad_norm_(self._network.parameters(), 2.0, foreach=True)
            for optimiser in self._optimisers if size.isfinite() else ():
                for group in optimiser.param_groups:
                    group["lr"] = rate * pace
                optimiser.step()
