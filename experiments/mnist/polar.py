"""Sending the test digits' codewords: the path as it is, then the shades by the polar codec."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import sidecode
from experiments.mnist.codebook import Codebook, scatter
from experiments.mnist.digits import Digits
from experiments.mnist.guessing import Guesser
from experiments.mnist.networks import Trunk
from experiments.mnist.search import choose
from experiments.mnist.transfers import Sent, costs
from experiments.mnist.trellis import Trellis
from sidecode import Report
from sidecode_server.models.rows import RowModel

POLAR = "polar"
_MEMORY = 13
_RADIX = 8  # A shade goes as two digits: a model has 16 components at most.
_POINT = -4.0  # The log scale of a logistic that covers one integer.
_LEAST_CHANCE = 1e-7
_SAMPLE = 10_000  # Training sides, to see which shades are confused.


def by_polar(
    trunk: Trunk, codebook: Codebook, guesser: Guesser, train: Digits, test: Digits
) -> Sent:
    trellis = Trellis(codebook.trellis.bits, _MEMORY)
    labels = _labels(codebook.log_odds(trunk.side_encoder(train.sides[:_SAMPLE])).exp())

    path, shades = choose(trunk, codebook, guesser, trellis, test.sources)
    labelled = labels[trellis.colours(path), shades]

    # The server's side: `arrived` and `found` are what the two transfers leave it with.
    arrived, first = _send_path(path, trellis.bits)
    colours, images = trellis.colours(arrived), torch.arange(len(path))
    order = labels.argsort(1)[colours]
    odds = codebook.log_odds(trunk.side_encoder(test.sides))[images, colours].gather(1, order).exp()
    found, second = _send_labels(labelled, odds)
    hints = codebook.hints()[colours * codebook.shades + order[images, found]]

    ideal = trellis.bits - float(odds[images, found].log2().mean())
    return Sent(POLAR, hints, costs(len(path), first, second) | {"ideal_bits": ideal})


def _labels(odds: Tensor) -> Tensor:
    """For each colour's shades, so that those which one side allows differ in their low bits.

    Binning wastes least on planes that are nearly unknown, or nearly certain.
    """
    bits = odds.shape[2].bit_length() - 1
    return torch.stack([scatter(each.T @ each, bits) for each in odds.unbind(1)])


def _send_path(path: Tensor, bits: int) -> tuple[Tensor, Report]:
    """It is as good as random, so it is only packed."""
    places = np.arange(bits)
    packed, report = sidecode.trial(np.packbits(path.numpy()[:, None] >> places & 1), lossless=True)
    steps = np.unpackbits(packed, count=len(path) * bits).reshape(-1, bits) @ (1 << places)
    return torch.from_numpy(steps), report


def _send_labels(labels: Tensor, odds: Tensor) -> tuple[Tensor, Report]:
    """The odds are the server's side data."""
    digits = torch.stack([labels % _RADIX, labels // _RADIX], 1).to(torch.int8)
    model = RowModel(2, [odds.shape[1:]], density=DigitOdds(), chained=True)
    found, report = sidecode.trial(digits, odds, model=model, lossless=True, codec="polar", seed=0)
    return found.long() @ torch.tensor([1, _RADIX]), report


class DigitOdds(nn.Module):
    """The odds of a label as those of its low digit, and of its high digit given the low."""

    def forward(self, rows: Tensor) -> Tensor:
        digits, known, odds = rows.tensor_split([2, 4], 1)
        table = odds.unflatten(1, (-1, _RADIX)) + _LEAST_CHANCE  # (image, high, low)
        lows = functional.one_hot(digits[:, 0].long(), _RADIX).where(known[:, :1] > 0, 1)
        chances = table.new_zeros(len(rows), 2, max(table.shape[1:]))
        chances[:, 0, :_RADIX] = table.sum(1)
        chances[:, 1, : table.shape[1]] = (table * lows[:, None]).sum(2)
        logits, means = chances.log(), torch.arange(chances.shape[2]).expand_as(chances)
        return torch.stack([logits, means, torch.full_like(logits, _POINT)], 3).flatten(1)
