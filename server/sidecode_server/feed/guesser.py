"""The server's warm model of one variable: from side data and earlier frames to beliefs.

It is only a cache. It changes which bits are asked for, and never what they mean.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct.residuals import Singles
from sidecode_core.feed.levels import MOST_HALVINGS, Halving, halvings, levels_of
from sidecode_core.lattice.grid import Integers
from sidecode_server.feed import clues
from sidecode_server.feed.fit import Clues, Doubles, Fit, Mask

_FARTHEST = 1e12  # In steps. A side value that lies further out is taken for a gap.
_PACE_OF_NORMALS = 0.05
_PACE_OF_RATES = 0.4


class Guesser:
    """For each frame in turn: `begin`, any calls of `beliefs`, then `learn`."""

    def __init__(self) -> None:
        self._rates = np.zeros((2, MOST_HALVINGS + 1))  # As `forecast`, for each value of a frame.
        self._frames = 0
        self._fits: dict[Halving | None, Fit] = {}
        # Each is [source, *row], and the sources are the feed itself, then the sides.
        self._centres: Doubles
        self._last: Doubles
        self._before_last: Doubles
        self._normals: Doubles

    def begin(self, sides: Sequence[Doubles], known: Mask) -> None:
        """`sides` are in steps of the lattice, from any origin, with NaN in their gaps."""
        sources = np.array([np.zeros(known.shape), *sides])
        if not self._frames:
            self._last = self._before_last = self._normals = np.zeros_like(sources[:, 0])
            middles = [_middle(source) for source in sources]
            self._centres = np.reshape(middles, (-1, *[1] * known.ndim))
        with np.errstate(over="ignore", invalid="ignore"):
            sources -= self._centres
        stale = ~(np.abs(sources) < _FARTHEST)
        self._sources = np.where(stale, self._last[:, None], sources)
        past = np.concatenate([self._last, self._normals, self._before_last[:1]])[:, None]
        self._planes = np.concatenate([self._sources[1:], past.repeat(len(known), axis=1)])
        self._known, self._staleness = known, stale.sum(0) / max(len(sides), 1)
        self._first = clues.for_first_step(self._planes, self._staleness)
        self._means, self._scales = self._fit(None, self._first).predict(self._first)

    def forecast(self) -> Doubles:
        """The bits of each level, [0] within the first step and [1] as a step of its own."""
        bits = self._rates * self._known.size
        for level, halving in enumerate(halvings(self._known.shape)):
            if halving not in self._fits:  # No frame so far had as many rows.
                bits[1, level] = np.inf
        return bits

    def beliefs(self, level: int, first: bool, integers: Integers, places: Mask) -> Singles:
        """Weights, means and scales at a step's `places`. `integers` holds the steps before."""
        means, scales = self._means, self._scales
        for halving in [] if first else halvings(places.shape)[level : level + 1]:
            found = self._clues(halving, integers)
            means, scales = self._fit(halving, found).predict(found)
            places = halving.of(places)
        return np.array([np.ones_like(means)[places], means[places], scales[places]], np.float32)

    def learn(self, integers: Integers) -> None:
        known, rates = self._known, np.zeros((2, MOST_HALVINGS + 1))
        values = integers.astype(np.float64)
        bits = self._fits[None].learn(self._first, values, known)
        rates[0] = np.bincount(levels_of(known.shape).ravel(), bits.ravel(), rates.shape[1])
        if not self._frames:
            self._means, _ = self._fits[None].predict(self._first)
        rates[1] = rates[0]
        for level, halving in enumerate(halvings(known.shape)):
            found = self._clues(halving, integers)
            fit = self._fit(halving, found)
            rates[1, level] = fit.learn(found, halving.of(values), halving.of(known)).sum()
        if self._frames:  # The first frame's are those of a blank model.
            rates /= known.size
            pace = 1 if self._frames < 4 else _PACE_OF_RATES
            self._rates += pace * (rates - self._rates)

        self._frames += 1
        self._sources[0] = np.where(known, integers, self._means)
        self._before_last, self._last = self._last, self._sources[:, -1]
        pace = max(1 / self._frames, _PACE_OF_NORMALS)
        self._normals = self._normals + pace * (self._sources.mean(1) - self._normals)
        del self._first, self._planes  # A stream may now idle for long.

    def _clues(self, halving: Halving, integers: Integers) -> Clues:
        values = np.where(self._known, integers, self._means)
        misses = values - self._means
        return clues.for_halving(halving, values, misses, self._planes, self._staleness)

    def _fit(self, halving: Halving | None, found: Clues) -> Fit:
        if halving not in self._fits:
            self._fits[halving] = Fit(found)
        return self._fits[halving]


def _middle(values: NDArray[np.float64]) -> float:
    finite = np.sort(values[np.isfinite(values)])
    return float(finite[finite.size // 2]) if finite.size else 0.0
