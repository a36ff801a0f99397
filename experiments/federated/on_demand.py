"""The server asks only for the bits that could change its answer.

A first transfer gives each value's cell on a coarse grid. The prediction for a row is one byte: its
class, and a flag for each value whose cell is worth halving. The next transfer has ±1 for those
values and 0 for the rest. The server knows where the zeros are, so they cost next to nothing.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.federated.networks import Rows, minimise
from experiments.federated.tasks import VALUES, Task
from sidecode_server.models.layers import perceptron

_HALVINGS = 4
_FLAGS = 1 << torch.arange(VALUES)
_RIVALS = 2  # How many classes besides the likeliest could still win.
_SPIKE = -3.0  # The log scale of a logistic that is all on one whole number.


class Judge(nn.Module):
    """The server's networks. They take the side, and the centre and width of each value's cell."""

    def __init__(self, task: Task, step: float, steps: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.step = step
        self.price = 0.0  # The accuracy that a bit must buy. It can change after training.
        self.head = copy.deepcopy(task.head.layers)
        first = self.head[0]
        assert isinstance(first, nn.Linear)
        first.weight = nn.Parameter(functional.pad(first.weight.data, (0, VALUES)))
        self.upper_half = perceptron(3 * VALUES, 64, VALUES)
        minimise(self._loss, self.parameters(), task.train, steps, rate=0.003)

    def _loss(self, rows: Rows) -> Tensor:
        shared = torch.randint(-1, _HALVINGS, (len(rows.source), 1))
        widths = self.step / 2 ** (shared + torch.randint(2, rows.source.shape)).clamp(0)
        centres = (((rows.source + self.step / 2) / widths).floor() + 0.5) * widths - self.step / 2
        known = torch.cat([centres, rows.side, widths.square()], 1)
        halves = (rows.source >= centres).float()
        guesses = functional.binary_cross_entropy_with_logits(self.upper_half(known), halves)
        return functional.cross_entropy(self.head(known), rows.truth) + guesses

    def known(self, side: Tensor, sent: list[Tensor]) -> Tensor:
        centres, widths = _cells(sent, self.step)
        return torch.cat([centres, side, widths.square()], 1)

    def verdict(self, known: Tensor) -> tuple[Tensor, Tensor]:
        """The class, and the values for which one more bit should buy more than the price.

        The lead over a rival class is taken as normal across the cell. The accuracy lost then
        grows with its variance at half its density at 0, and a bit takes 3/4 of a value's share.
        """
        chances = self.head(known).softmax(1)
        ranked = chances.topk(min(1 + _RIVALS, chances.shape[1])).indices

        def leads(chances: Tensor) -> Tensor:
            best = chances.gather(-1, ranked.expand(*chances.shape[:-1], -1))
            return best[..., :1] - best[..., 1:]

        # Each value in turn goes to the middle of each half of its cell: (value, row, input).
        quarters = known[:, -VALUES:].sqrt().T[..., None] / 4
        moves = torch.eye(VALUES, known.shape[1])[:, None] * quarters
        up, down = (leads(self.head(known + each).softmax(2)) for each in (moves, -moves))
        variances = (up - down).square() / 3
        spread = torch.distributions.Normal(0, variances.sum(0).sqrt() + 1e-9, validate_args=False)
        gains = spread.log_prob(leads(chances)).exp() / 2 * variances * 3 / 4
        return ranked[:, 0], self.price < gains.sum(2).T


class Answer(nn.Module):
    """The head of any transfer. Its sides are the other party's values, then earlier transfers."""

    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.judge = judge

    def forward(self, rows: Tensor) -> Tensor:
        latest, side, *earlier = rows.split(VALUES, 1)
        best, wanted = self.judge.verdict(self.judge.known(side, [*earlier, latest]))
        return ((best << VALUES) + (wanted * _FLAGS).sum(1)).byte()


class Halves(Answer):
    """The density of a later transfer: a spike at each of ±1, or both at 0."""

    def forward(self, context: Tensor) -> Tensor:
        side, *earlier = context.split(VALUES, 1)
        known, signs = self.judge.known(side, earlier), torch.tensor([1.0, -1.0])
        wanted, logits = self.judge.verdict(known)[1], self.judge.upper_half(known)
        parts = logits[..., None] * signs / 2, wanted[..., None] * signs, torch.tensor(_SPIKE)
        return torch.stack(torch.broadcast_tensors(*parts), 3).flatten(1)


def converse(rows: Rows, step: float, transfer: Callable[[Tensor, list[Tensor]], Tensor]) -> Tensor:
    """The sender's part, which needs no network. It ends with the class of each row."""
    sent = [(rows.source / step).round().short()]
    while True:
        answers = transfer(sent[-1], [rows.side, *sent[:-1]]).long()
        wanted = (answers[:, None] & _FLAGS) > 0
        if len(sent) > _HALVINGS or not wanted.any():
            return answers >> VALUES
        halves = torch.where(rows.source >= _cells(sent, step)[0], 1, -1)
        sent.append((halves * wanted).short())


def _cells(sent: list[Tensor], step: float) -> tuple[Tensor, Tensor]:
    """The centres and widths, after these transfers."""
    centres, widths = sent[0] * step, torch.full(sent[0].shape, step)
    for halves in sent[1:]:
        centres, widths = centres + halves * widths / 4, widths / (1 + halves.abs())
    return centres, widths
