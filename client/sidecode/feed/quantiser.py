"""Rounds one variable's frames to a grid that seldom changes, so that what is learned stays true.

The front end picks its grid from a sample of the values. A feed keeps the sample.
"""

import copy
import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode import frontends
from sidecode.chunk import Chunk
from sidecode.source import Quantised, Source
from sidecode_core.target import Promise, Target
from sidecode_core.v1.lattice_pb2 import FrontEnd

_RECENT_VALUES, _RECENT_PER_FRAME = 1024, 256
_FEW_VALUES = 16  # They lie on some coarse grid by luck.
_LIST_BYTES = 14  # What any repairs add to a frame.
_CHANGE_BITS = 64  # The least that a new grid has to save.
_SLACK = 0.9  # Where the figure is a share of each frame's range, it need not be followed closely.
_SHRINKING = 0.97
# A smaller frame keeps an earlier limit that contains it, since a new one costs about 10 bytes.
_MIN_VALUES_FOR_OWN_LIMITS = 512


@dataclass(frozen=True, eq=False)
class _Steady(Source):
    kept: NDArray[Any]

    @cached_property
    def sample(self) -> NDArray[Any]:
        return self.kept


class Quantiser:
    def __init__(self, first: Chunk) -> None:
        self._sample = first.source.sample
        self._recent = self._sample[:0]
        self._frames = 0
        self._limits: NDArray[Any] | None = None  # Those of the last frame.
        self._feed_range: NDArray[Any] | None = None  # Of all frames so far.
        self._figure = first.header.target.figure
        self._width, self._size = 1.0, 0  # An RMSE is met by a bound of `_width` times it.

    def quantise(self, chunk: Chunk) -> Quantised:
        target = chunk.header.target
        self._update_limits(chunk.source)
        if target.figure and not self._figure <= target.figure <= self._figure / _SLACK**2:
            self._figure = max(target.figure * _SLACK, math.ulp(0))
        if chunk.values.size > 4 * self._size:
            # Even errors within √3 meet it on average, give or take 0.45 over the root of their
            # count. Within 1, they cannot fail.
            self._size = chunk.values.size
            self._width = max(math.sqrt(3) / (1 + 1 / math.sqrt(self._size)), 1.0)
        quantised = self._reviewed(chunk, self._round(chunk, self._sample))
        while target.promise is Promise.RMSE and self._width > 1:
            if chunk.error(quantised.reconstruction) <= 1:
                break
            self._width = max(self._width * _SHRINKING, 1.0)
            quantised = self._round(chunk, self._sample)
        return quantised

    def _update_limits(self, source: Source) -> None:
        if (limits := source.limits) is None:
            return
        low, high = limits if self._feed_range is None else self._feed_range
        self._feed_range = np.array([min(low, limits[0]), max(high, limits[1])], limits.dtype)
        if self._limits is not None and source.values.size < _MIN_VALUES_FOR_OWN_LIMITS:
            is_inside = [self._limits[0] <= limits[0], limits[1] <= self._limits[1]]
            is_repeated = [indices.size > 1 for indices in source.extreme_indices]
            outer_limits = np.where(is_inside, self._limits, self._feed_range)
            limits = np.where(is_repeated, limits, outer_limits)
        self._limits = limits

    def _reviewed(self, chunk: Chunk, kept: Quantised) -> Quantised:
        """A new sample is tried where the old grid needs repairs, and ever more rarely besides."""
        if not (present := chunk.present()).size:
            return kept
        some = present[:: present.size // _RECENT_PER_FRAME | 1]
        flaws = kept.lattice.nudges.count + kept.lattice.patches.count
        has_leapt = flaws > max(present.size / 2, _FEW_VALUES)
        self._recent = some.copy() if has_leapt else np.append(self._recent, some)[-_RECENT_VALUES:]
        self._frames += 1
        if not flaws and (self._frames == 1 or self._frames.bit_count() > 1):
            return kept
        sample = np.sort(self._recent)
        fresh = self._round(chunk, sample)
        # A grid with flaws is judged on this frame, or a lucky one would never be given up.
        frames = 1 if flaws else max(sample.size / present.size, 1)
        if _bits(kept, frames) - _bits(fresh, frames) < _CHANGE_BITS:
            return kept
        self._sample = sample
        return fresh

    def _round(self, chunk: Chunk, sample: NDArray[Any]) -> Quantised:
        target = chunk.header.target
        if target.figure:
            width = self._width if target.promise is Promise.RMSE else 1.0
            target = Target(Promise.MAX_ERROR, min(self._figure * width, sys.float_info.max))
        steady = copy.copy(chunk)
        steady.source = _Steady(chunk.values, chunk.gaps, target, sample, outer_limits=self._limits)
        return frontends.quantise(steady, FrontEnd.ROUNDING)


def _bits(quantised: Quantised, frames: float) -> float:
    """Roughly, for so many frames like this. Low bits cost more than those that are modelled."""
    lattice, integers, _ = quantised
    modelled = float(np.log2(1 + np.abs(np.diff(integers.ravel(), prepend=0))).sum())
    repairs = sum(
        _LIST_BYTES + it.ByteSize() for it in (lattice.nudges, lattice.patches) if it.count
    )
    return frames * (modelled + 9 * len(lattice.low_bits) + 8 * repairs)
