"""The kind of arrays that a model was fitted on, as far as its networks' inputs depend on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sidecode_core.chunks import Box, Shape
from sidecode_server.polar.stencil import nearby
from sidecode_server.polar.taps import Offsets, Places

_SHORT_AXIS = 8  # Such an axis holds channels, whose neighbours are the same at every level.
_REACH_BY_LONG_AXES = (1, 16, 3, 2)
_NEIGHBOURS, _MOST_WIDE_AXES = 32, 4  # With more axes, the adjacent places are enough.
_MOST_POSITIONS = 1 << 15


def record_axis(shape: Shape) -> int:
    """The axis along which more data of the same kind would come: time, most often."""
    long = (axis for axis, length in enumerate(shape) if length > _SHORT_AXIS)
    return next(long, shape.index(max(shape)))


@dataclass(frozen=True)
class Frame:
    shape: Shape
    moments: NDArray[np.float64]  # The mean and the deviation of the source, then of each side.

    @property
    def sides(self) -> int:
        return len(self.moments) - 1

    @cached_property
    def long_axes(self) -> NDArray[np.bool_]:
        return np.array(self.shape) > _SHORT_AXIS

    @cached_property
    def neighbours(self) -> Offsets:
        """In units of a pass's own spacing, nearest first."""
        reach = _REACH_BY_LONG_AXES[min(int(self.long_axes.sum()), 3)]
        reaches = np.where(self.long_axes, reach, 3) if len(self.shape) <= _MOST_WIDE_AXES else 1
        steps, _ = nearby(tuple(np.minimum(np.array(self.shape) - 1, reaches).tolist()))
        return steps[:_NEIGHBOURS]

    @property
    def positions(self) -> int:
        """The places of one record, such as a field's grid points, if each is learnt on its own."""
        count = math.prod(self._record(self.shape))
        return count if count <= _MOST_POSITIONS else 0

    def locate(self, shape: Shape, box: Box, places: Places) -> NDArray[np.int64]:
        """Each place's position from 1, or 0 if the array's records are of another shape."""
        record = self._record(shape)
        if not self.positions or record != self._record(self.shape):
            return np.zeros(places.size, np.int64)
        within = np.unravel_index(places, [span.stop - span.start for span in box])
        whole = [along + span.start for along, span in zip(within, box, strict=True)]
        return np.asarray(1 + np.ravel_multi_index(whole, record, mode="clip"), np.int64)

    def standardised(self, side: int, values: NDArray[Any]) -> NDArray[np.float64]:
        mean, deviation = self.moments[1 + side]
        with np.errstate(all="ignore"):
            return np.asarray((values - mean) / deviation, np.float64)

    def rows(self, sides: Sequence[NDArray[Any]]) -> Tensor:
        """As the side network takes them."""
        columns = [self.standardised(at, side.ravel()) for at, side in enumerate(sides)]
        return torch.stack([torch.from_numpy(column).float() for column in columns], 1)

    def _record(self, shape: Shape) -> Shape:
        axis = record_axis(self.shape)
        return (*shape[:axis], 1, *shape[axis + 1 :])
