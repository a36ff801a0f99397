"""The past values of one variable and of its side arrays, and excerpts from them to learn on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sidecode_core import dtypes, gaps
from sidecode_core.errors import InputError
from sidecode_core.marks import NO_MARKS
from sidecode_server.conversation import with_nan_gaps
from sidecode_server.models.mixture.frame import Frame, record_axis
from sidecode_server.models.mixture.guises import Guise

Excerpt = tuple[NDArray[Any], list[NDArray[Any]]]  # Of the source, and of each side array.

_LEAST_VALUES = 2048
_LEAST_RECORDS = 16  # An excerpt cuts across records rather than have fewer.
_TRIMMED = 16  # It leaves out up to so many records, but no more than one in eight.


class History:
    def __init__(
        self, source: NDArray[Any], sides: Sequence[NDArray[Any]], fill: float | None
    ) -> None:
        self.source, self._sides = source, [with_nan_gaps(side) for side in sides]
        self.random = np.random.default_rng(0)
        self._marks = NO_MARKS.with_fill(fill)
        mask, _ = gaps.find(source, self._marks)
        self._present = np.arange(source.size) if mask is None else np.flatnonzero(~mask)
        if self._present.size < _LEAST_VALUES:
            raise InputError(
                f"{self._present.size:,} values are left to learn from: fitting needs"
                f" {_LEAST_VALUES:,} or more"
            )
        moments = [_moments(each) for each in (source.ravel()[self._present], *self._sides)]
        self.frame = Frame(source.shape, np.array(moments))

    def pairs(self, most: int) -> tuple[Tensor, Tensor]:
        """Side values as rows, and the source's, standardised."""
        places = self.random.choice(self._present, min(most, self._present.size), replace=False)
        mean, deviation = self.frame.moments[0]
        values = torch.from_numpy((self.source.ravel()[places] - mean) / deviation).float()
        return self.frame.rows([side.ravel()[places] for side in self._sides]), values

    def latest(self, most: int) -> Excerpt:
        lengths = self._lengths(most, trimmed=0)
        return self._cut(np.subtract(self.source.shape, lengths), lengths)

    def excerpt(self, most: int, guise: Guise) -> Excerpt:
        """From anywhere. The ends are drawn more often, as fewer excerpts reach them."""
        lengths = self._lengths(most, _TRIMMED)
        room = np.subtract(self.source.shape, lengths)
        overhang = np.minimum(room, lengths) // 2
        starts = self.random.integers(-overhang, room + overhang + 1)
        jogs = self.random.integers(np.minimum(room, _TRIMMED) + 1)
        starts = np.where(starts < 0, jogs, np.where(starts > room, room - jogs, starts))
        source, sides = self._cut(starts, lengths)
        if guise.negated or guise.lead:
            source, sides = self._recast(source, sides, guise)
        return np.flip(source, guise.mirrored), [np.flip(side, guise.mirrored) for side in sides]

    @np.errstate(all="ignore")
    def _recast(self, source: NDArray[Any], sides: list[NDArray[Any]], guise: Guise) -> Excerpt:
        """Each array takes on the mean and the deviation of the one whose role it plays."""
        mask, _ = gaps.find(source, self._marks)
        arrays = np.stack([source if mask is None else np.where(mask, np.nan, source), *sides])
        means, deviations = self.frame.moments.T.reshape(2, -1, *[1] * source.ndim)
        scores = (means - arrays if guise.negated else arrays - means) / deviations
        scores[[0, guise.lead]] = scores[[guise.lead, 0]]
        lead, *others = means + deviations * scores
        if not dtypes.is_float(source.dtype):
            lead = np.rint(lead)
            lead = lead.astype(np.int32) if np.abs(lead).max() < 2**31 else lead
        return lead, others

    def _lengths(self, most: int, trimmed: int) -> list[int]:
        lengths, axis = list(self.source.shape), record_axis(self.source.shape)
        fitting = max(most * lengths[axis] // self.source.size, _LEAST_RECORDS)
        lengths[axis] = min(lengths[axis] - min(lengths[axis] // 8, trimmed), fitting)
        if not self.frame.positions:
            while math.prod(lengths) > most:
                lengths[lengths.index(max(lengths))] = max(lengths) * 7 // 8
        return lengths

    def _cut(self, starts: NDArray[np.int64], lengths: list[int]) -> Excerpt:
        box = tuple(map(slice, starts, starts + lengths))
        return self.source[box], [side[box] for side in self._sides]


def _moments(values: NDArray[Any]) -> tuple[float, float]:
    """Scaled first, as squares may overflow."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not (largest := float(np.abs(finite).max(initial=0))):
        return 0.0, 1.0
    finite /= largest
    return largest * float(finite.mean()), largest * float(finite.std()) or 1.0
