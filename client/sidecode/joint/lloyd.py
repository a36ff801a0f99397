"""Lloyd's descent on the Lagrangian: seeds, then nearest neighbours and centroids in turn."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sidecode.joint.lagrangian import Entries, Lagrangian, Terms, count_codewords, renumber, select
from sidecode.joint.losses import Array, Length, Squared
from sidecode.joint.seeding import sow
from sidecode.joint.terms import LinearTerm
from sidecode_core.joint.network import Floats
from sidecode_core.joint.table import Labels

RATE = "rate"

_SINGLE_REACH = 1e4  # float32 serves while the parts of a cost are at most so many times the cost.
_SLOW = 1e-2  # Once an iteration gains no more than this share, cells may merge.
_SEARCHES = 10
_NEAR_ENOUGH = 0.995  # Of a budget.


def rate_term(weight: float, shares: Array) -> LinearTerm:
    ones = np.broadcast_to(1.0, (*shares.shape, 1))
    return LinearTerm(weight, ones, shares, Length(shares.sum(axis=0)[:, None]))


class Patience(NamedTuple):
    iterations: int
    tolerance: float  # It stops when an iteration gains no more than this share.


@dataclass(frozen=True)
class Descent:
    labels: Labels
    entries: Entries
    history: list[float]  # The Lagrangian after each iteration.
    rate_weight: float
    bits: float  # The mean length.

    @property
    def cost(self) -> float:
        """The Lagrangian without the rate."""
        return self.history[-1] - self.rate_weight * self.bits


class Lloyd:
    def __init__(
        self,
        terms: Terms,
        shares: Array,
        size: int,
        patience: Patience,
        generator: np.random.Generator,
    ) -> None:
        """`terms` are all but the rate, and `shares` are the odds of the situations."""
        self._patience, self._rate = patience, rate_term(0.0, shares)
        seeds, cost = sow(terms, size, generator)
        self._lagrangian = Lagrangian({**terms, RATE: self._rate}, np.float32)
        if np.abs(self._lagrangian.baselines).mean() > _SINGLE_REACH * cost:
            self._lagrangian = Lagrangian({**terms, RATE: self._rate}, np.float64)
        count = count_codewords(seeds)
        self._seeds = seeds | {RATE: np.full((count, shares.shape[1], 1), math.log2(count))}

    def descend(self, rate_weight: float, start: Entries | None = None) -> Descent:
        lagrangian, entries = self._lagrangian, start or self._seeds
        lagrangian.reweigh(RATE, replace(self._rate, weight=rate_weight))
        iterations, tolerance = self._patience
        history: list[float] = []
        slowing = False
        while len(history) < iterations:
            nearest = lagrangian.nearest(entries)
            used = select(entries, np.flatnonzero(np.bincount(nearest)))
            cells = lagrangian.merge(renumber(nearest)) if slowing else renumber(nearest)
            settled, value = lagrangian.settle(cells, used)
            gain = history[-1] - value if history else math.inf
            if gain > 0:  # Only rounding can make it negative.
                labels, entries = cells, settled
                history.append(value)
            if gain <= tolerance * abs(value) and (slowing or not rate_weight):
                break
            slowing = rate_weight > 0 and (slowing or gain <= max(_SLOW, tolerance) * abs(value))
        return Descent(labels, entries, history, rate_weight, self._bits(labels, entries))

    def within(self, max_bits: float) -> Descent:
        """Search for the least rate weight that keeps the mean length within `max_bits`."""
        over = self.descend(0.0)
        if over.bits <= max_bits:
            return over
        # Each descent starts from the last that was too long, since codewords only ever die.
        weight = over.cost / 16 if over.cost > 0 else 1.0
        while (under := self.descend(weight, over.entries)).bits > max_bits:
            over, weight = under, 2 * weight
        for _ in range(_SEARCHES):
            if under.bits >= _NEAR_ENOUGH * max_bits:
                return under
            tried = self.descend((over.rate_weight + under.rate_weight) / 2, over.entries)
            over, under = (tried, under) if tried.bits > max_bits else (over, tried)
        # The length leaps over the budget, as it does for classes that are all alike in size.
        weight = over.rate_weight / 2
        while over.bits > max_bits:
            commonest = np.argsort(-np.bincount(over.labels))
            over = self.descend(weight, select(over.entries, commonest[: len(commonest) * 7 // 8]))
        return min(over, under, key=lambda descent: descent.cost)

    def _bits(self, labels: Labels, entries: Entries) -> float:
        if not labels.any():  # Exactly, so that one codeword meets any budget.
            return 0.0
        return float(np.vecdot(self._rate.shares, entries[RATE][labels, :, 0]).mean())


def k_means(
    points: Array, weights: Array, size: int, generator: np.random.Generator
) -> tuple[Labels, Floats]:
    """A rough clustering: each point's cell, and the cells' means."""
    term = LinearTerm(1.0, points[:, None], weights[:, None], Squared.near(points))
    cells = Lloyd({"": term}, term.shares, size, Patience(20, 1e-3), generator).descend(0.0)
    return cells.labels, cells.entries[""][:, 0]
