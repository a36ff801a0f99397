"""The small networks, which train in seconds, and the one loop that trains them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_BATCH = 256


class Rows(NamedTuple):
    source: Tensor  # The sender's values.
    side: Tensor  # The other party's, which the server holds.
    truth: Tensor  # The chance of each class: one-hot, where it is a label.

    def take(self, chosen: Tensor) -> "Rows":
        return Rows(*(each[chosen] for each in self))

    def hits(self, scores: Tensor) -> Tensor:
        """For each row, the chance that the class with the highest score is right."""
        return self.chances(scores.argmax(1))

    def chances(self, classes: Tensor) -> Tensor:
        return self.truth.gather(1, classes[:, None])[:, 0]


class Head(nn.Module):
    """The server's network: logits from both parties' values."""

    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, source: Tensor, side: Tensor) -> Tensor:
        logits: Tensor = self.layers(torch.cat([source, side], -1))
        return logits

    def loss(self, source: Tensor, rows: Rows) -> Tensor:
        """With `source` in place of the rows' own."""
        return functional.cross_entropy(self(source, rows.side), rows.truth)


def minimise(
    loss: Callable[[Rows], Tensor],
    parameters: Iterable[Tensor],
    rows: Rows,
    steps: int,
    rate: float = 0.01,
) -> None:
    optimiser = torch.optim.Adam(parameters, rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(rows.source), (steps, _BATCH)):
        optimiser.zero_grad()
        loss(rows.take(batch)).backward()
        optimiser.step()
        schedule.step()
