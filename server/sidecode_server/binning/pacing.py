"""How much to ask for, when too many bits are wasted and too few cost a round trip.

Given a price in bits for each failed try, dynamic programming finds the best next ask. The price
is then set so that the tries expected of all planes fit the rounds that are left.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecode_core.binning.lanes import LANES, choose, load, negatives, splat, store
from sidecode_core.binning.paths import Doubles, Floats
from sidecode_core.jit import loose_kernel

PRICES = np.exp2(np.arange(3 * LANES, dtype=np.float32) / 2)
SCORES = 2 * np.sinh(np.linspace(-1.4, 4.0, 64))  # In deviations from the middle.

MESSAGE_BITS = 24  # What one more answer costs, beside its payload.
_FREEDOM = 9
_INERTIA = 0.8
_RISKS = (0.003, 0.08, 0.4)  # The failures allowed with no round to follow, one, and two.


def masses(scores: Doubles) -> Doubles:
    """A bell curve with tails heavy enough for beliefs that are badly wrong: Student's."""
    weights = (1 + scores**2 / _FREEDOM) ** (-(_FREEDOM + 1) / 2) * np.gradient(scores)
    return np.asarray(weights / weights.sum())


_SHORT = masses(SCORES)[::-1].cumsum()[::-1] - masses(SCORES) / 2


def place_of(price: float) -> int:
    """The nearest of `PRICES`."""
    return min(round(2 * math.log2(max(price, 1))), PRICES.size - 1)


class Plan(NamedTuple):
    """The best course for a plane at each of `PRICES`."""

    bid: Floats  # The prefix to try next.
    success: Floats  # The chance that it will do.
    failures: Floats  # The tries expected to fail, in all.
    cost: Floats  # The bits to come, with those failures at their price.


def plan(needs: Doubles, size: int, held: int, failed: bool) -> Plan:
    """For a plane that needs `needs` bits at `SCORES`, holds `held`, and has `failed` with them."""
    first, last = np.searchsorted(needs, (held + 1, size))
    bids = np.concatenate([(held,), needs[first:last], (size,)])
    short = np.concatenate([(_SHORT[first - 1] if first else 1,), _SHORT[first:last], (0,)])
    short = short / short[0] if failed else short
    return Plan(*_plan(bids, short, PRICES).reshape(4, -1))


@loose_kernel
def _plan(bids: Doubles, short: Doubles, prices: Floats) -> Floats:
    """The fields of a `Plan`, end to end. `short` is the chance that each bid is too little.

    The tables hold all that follows from trying each bid, with prices across lanes. Place -1 is the
    start, where nothing has been tried.
    """
    fields = np.empty(4 * prices.size, np.float32)
    cost_from = np.zeros(bids.size * LANES, np.float32)
    failures_from = np.zeros(bids.size * LANES, np.float32)
    for p in range(0, prices.size, LANES):
        for at in range(bids.size - 2, -2, -1):
            chance, held = (short[at], bids[at]) if at >= 0 else (1.0, bids[0])
            cost, failures, bid, success = splat(1e30), splat(0), splat(0), splat(0)
            for to in range(at + 1, bids.size):
                option = chance * (bids[to] - held) + load(cost_from, to * LANES)
                better, cost = negatives(option - cost), min(option, cost)
                failures = choose(better, load(failures_from, to * LANES), failures)
                bid, success = choose(better, bids[to], bid), choose(better, 1 - short[to], success)
            if at >= 0:
                store(cost_from, at * LANES, chance * load(prices, p) + cost)
                store(failures_from, at * LANES, chance + failures)
            else:
                for field, lanes in enumerate((bid, success, failures, cost)):
                    store(fields, field * prices.size + p, lanes)
    return fields


def allowed_failures(possible: int) -> float:
    """The most that may be expected when no more than `possible` rounds can follow."""
    return _RISKS[possible] if possible < len(_RISKS) else possible - 2


class Pacer:
    """Sets the price of a round. A steady price wastes the fewest bits, so it moves slowly."""

    def __init__(self, least: float) -> None:
        self._least = least
        self._price: float | None = None

    def price(self, failures: Doubles, blocks: int, planned: int, possible: int) -> float:
        """For each of `blocks`, which expect `failures` at `PRICES`.

        After this round, so many are `planned`, and so many `possible` at most.
        """

        def price_for(allowed: float) -> float:
            each = allowed / blocks ** (1 / (1 + 2 * allowed))  # All wait for the unluckiest.
            return float(PRICES[np.count_nonzero(failures[:-1] > each)])

        wanted = max(blocks * price_for(max(planned, _RISKS[-1])), self._least)
        self._price = wanted * ((self._price or wanted) / wanted) ** _INERTIA
        overdue = 2.0 ** max(-planned, 0)  # Later steps need rounds too.
        return max(overdue * self._price / blocks, price_for(allowed_failures(possible)))


def split_rounds(budget: int, sizes: Sequence[int]) -> list[int]:
    """Share out `budget` rounds, at least one each, among steps with these numbers of values."""
    shares = np.power(sizes, 0.45)
    bounds = np.cumsum(shares) / shares.sum() * max(budget - len(sizes), 0)
    return [1 + int(extra) for extra in np.diff(np.rint(bounds), prepend=0)]
