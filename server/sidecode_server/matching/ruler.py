"""Where wanted labels lie among those of one of the side's axes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_server.matching.keys import LONGITUDE, TIME

Indices = NDArray[np.intp]

_LONG_GAP = 4.5  # In the axis's usual steps.
_SAME_PLACE = 1e-3  # Of a step: float32 and float64 spell one coordinate differently.
_CIRCLE = 360.0


class Places(NamedTuple):
    """For each wanted label, its two neighbours along the side's axis. All have one shape."""

    low: Indices
    high: Indices
    weight: NDArray[np.float32]  # Of `high`. NaN where nothing matches.

    @classmethod
    def at(cls, indices: Indices) -> "Places":
        return cls(indices, indices, np.zeros(indices.shape, np.float32))

    @property
    def found(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.weight)

    @property
    def nearest(self) -> Indices:
        return np.where(self.weight > 0.5, self.high, self.low)


class Ruler:
    """A side's labels along one axis, sorted. Of those that repeat, the first counts."""

    def __init__(self, name: str, labels: NDArray[Any]) -> None:
        self._name, self._labels = name, labels
        self._is_text = labels.dtype.kind != "f"
        known = np.arange(labels.size) if self._is_text else np.flatnonzero(np.isfinite(labels))
        self._marks, first = np.unique(self._wrapped(labels[known]), return_index=True)
        self._rows = known[first]
        self.distinct = self._marks.size
        steps = np.diff(self._marks[: 0 if self._is_text else None].astype(np.float64))
        self._step = float(np.quantile(steps, 0.5, method="lower")) if steps.size else 0.0
        if name == LONGITUDE and steps.size:
            self._marks = np.r_[self._marks[-1] - _CIRCLE, self._marks, self._marks[0] + _CIRCLE]
            self._rows = np.r_[self._rows[-1], self._rows, self._rows[0]]

    def find(self, wanted: NDArray[Any]) -> Places:
        if wanted.shape == self._labels.shape and np.array_equal(wanted, self._labels):
            return Places.at(np.arange(wanted.size))  # Even rows that share a label pair up.
        if not self.distinct or self._is_text != (wanted.dtype.kind != "f"):
            nowhere = np.zeros(wanted.shape, np.intp)
            return Places(nowhere, nowhere, np.full(wanted.shape, np.nan, np.float32))
        wanted = self._wrapped(wanted)
        high = np.minimum(np.searchsorted(self._marks, wanted), self._marks.size - 1)
        if self._is_text:
            low, weight = high, np.where(self._marks[high] == wanted, 0, np.nan)
        else:
            low = np.maximum(high - 1, 0)
            weight = self._weights(wanted, self._marks[low], self._marks[high])
            low, high = np.where(weight == 1, high, low), np.where(weight == 0, low, high)
            weight = np.where(weight == 1, 0, weight)
        return Places(self._rows[low], self._rows[high], weight.astype(np.float32))

    def _weights(self, wanted: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
        """Linear between neighbours. Past an end, or into a long gap, one reaches half a step."""
        with np.errstate(all="ignore"):
            above, below, span = np.abs(wanted - low), np.abs(high - wanted), high - low
            nearest, distance = (below < above).astype(np.float64), np.minimum(above, below)
            between = (low < wanted) & (wanted < high) & (distance > _SAME_PLACE * self._step)
            if self._name in (TIME, LONGITUDE):  # Levels and depths are uneven by design.
                between &= span <= _LONG_GAP * self._step
            rounding = 0 if self._name == TIME else 1e-7 * np.abs(high)
            is_near = distance <= self._step * (0.5 + _SAME_PLACE) + rounding
            return np.where(between, above / span, np.where(is_near, nearest, np.nan))

    def _wrapped(self, labels: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(invalid="ignore"):
            return labels % _CIRCLE if self._name == LONGITUDE and not self._is_text else labels


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """In order. Asked for the values alone, `numpy.unique` hashes them, many times more slowly."""
    return np.unique(values, return_counts=True)[0]
