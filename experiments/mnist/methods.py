"""Each method's settings, and its run from training to what the server decodes."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from experiments.mnist.baselines import by_entropy_coder, by_race
from experiments.mnist.codebook import Codebook
from experiments.mnist.digits import Digits
from experiments.mnist.latents import Normal, Rounded
from experiments.mnist.networks import Head, Trunk
from experiments.mnist.polar import by_polar
from experiments.mnist.training import Trainer
from experiments.mnist.transfers import Sent
from experiments.study import Row, Study

Runs = Iterator[tuple[Row, Tensor]]  # A method's name, price and costs, with the decoded sources.

_NORMAL = [partial(Normal, price, 4) for price in (1.3, 2.2, 3.5, 5.5)]
# A price and the number of values. Rounding wastes most on faint values, so they are left out.
_ROUNDED = [partial(Rounded, *each) for each in ((1.6, 6), (2.1, 5), (2.9, 4), (3.9, 3))]
# A price, the path's bits an image, and the shades of a colour.
_CODEBOOKS = [
    partial(Codebook, *each)
    for each in ((1.6, 3, 128), (2.2, 3, 64), (3.3, 2, 64), (5.0, 1, 64), (7.5, 1, 32))
]


def paper(trainer: Trainer, test: Digits, study: Study) -> Runs:
    trunk, heads = trainer.method(_NORMAL)
    for head in heads:
        for sent in by_race(trunk, head, trainer.digits, test, study):
            yield _decode(trunk, head, sent, test.sides)


def entropy_coder(trainer: Trainer, test: Digits) -> Runs:
    trunk, heads = trainer.method(_ROUNDED)
    for head in heads:
        yield _decode(trunk, head, by_entropy_coder(trunk, head, trainer.digits, test), test.sides)


def polar(trainer: Trainer, test: Digits) -> Runs:
    (trunk, heads), guesser = trainer.method(_CODEBOOKS), trainer.guesser()
    for head in heads:
        yield _decode(trunk, head, by_polar(trunk, head, guesser, trainer.digits, test), test.sides)


def _decode(trunk: Trunk, head: Head, sent: Sent, sides: Tensor) -> tuple[Row, Tensor]:
    row = {"method": sent.method, "price": head.price, **sent.costs}
    return row, trunk.decode(sent.hints, trunk.side_encoder(sides))
