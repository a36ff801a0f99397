"""Losses that split into a row's part and a codeword's part:

    loss(value, entry) = baseline(value) + statistics(value) · slopes(entry)

So one matrix product prices every codeword, and a cell's best entry follows from the sum of its
statistics. A value is a row or the predictor's output for it, along the last axis.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.joint.network import Floats

Array = NDArray[Any]

_ORIGIN_ROWS = 1024
_LEAST_PROBABILITY = 1e-12  # Theorem 1 needs a bounded loss, and so does the arithmetic.


class LinearLoss(ABC):
    def baseline(self, values: Floats) -> Floats:
        return np.zeros(values.shape[:-1])

    def statistics(self, values: Floats) -> Floats:
        return values

    @abstractmethod
    def slopes(self, entries: Array) -> Floats: ...

    @abstractmethod
    def centroids(self, sums: Floats) -> Array:
        """The entries with the least loss."""


@dataclass(frozen=True)
class Squared(LinearLoss):
    origin: Floats  # Any point will do. One among the values keeps the most digits.

    @classmethod
    def near(cls, points: Array) -> Self:
        some = points[:: -(-len(points) // _ORIGIN_ROWS)].reshape(-1, points.shape[-1])
        return cls(np.median(some.astype(np.float64), axis=0))

    def baseline(self, values: Floats) -> Floats:
        return np.asarray(np.square(values - self.origin).sum(axis=-1))

    def statistics(self, values: Floats) -> Floats:
        return np.concatenate([values - self.origin, np.ones_like(values[..., :1])], axis=-1)

    def slopes(self, entries: Floats) -> Floats:
        squares = self.baseline(entries)[..., None]
        return np.concatenate([2 * (self.origin - entries), squares], axis=-1)

    def centroids(self, sums: Floats) -> Floats:
        return self.origin + sums[..., :-1] / sums[..., -1:]


class KullbackLeibler(LinearLoss):
    """D(posterior ‖ prediction), in nats."""

    def baseline(self, values: Floats) -> Floats:
        return np.asarray(np.vecdot(positive(values), np.log(positive(values))))

    def statistics(self, values: Floats) -> Floats:
        return positive(values)

    def slopes(self, entries: Floats) -> Floats:
        return -np.log(entries)

    def centroids(self, sums: Floats) -> Floats:
        return normalised(sums)


class Hellinger(LinearLoss):
    """Σ (√posterior − √prediction)², from 0 to 2."""

    def baseline(self, values: Floats) -> Floats:
        return np.full(values.shape[:-1], 2.0)

    def statistics(self, values: Floats) -> Floats:
        return np.sqrt(values)

    def slopes(self, entries: Floats) -> Floats:
        return -2 * np.sqrt(entries)

    def centroids(self, sums: Floats) -> Floats:
        return normalised(np.square(sums))


@dataclass(frozen=True)
class Decision(LinearLoss):
    """An entry is the number of a decision."""

    costs: Floats  # (classes, decisions)

    def slopes(self, entries: NDArray[np.int64]) -> Floats:
        return self.costs.T[entries[..., 0]]

    def centroids(self, sums: Floats) -> NDArray[np.int64]:
        return np.asarray((sums @ self.costs).argmin(axis=-1, keepdims=True), np.int64)


@dataclass(frozen=True)
class Length(LinearLoss):
    """An entry is a codeword's length in bits, and every value is 1."""

    totals: Floats  # Over all the cells.

    def slopes(self, entries: Floats) -> Floats:
        return entries

    def centroids(self, sums: Floats) -> Floats:
        return np.asarray(np.log2(self.totals / sums))


def normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def positive(probabilities: Floats) -> Floats:
    return np.maximum(probabilities, _LEAST_PROBABILITY)
