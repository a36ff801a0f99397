"""Values with their gaps and their target: what a front end works on, and what it makes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode import measure
from sidecode_core.chunks import Box
from sidecode_core.gaps import Mask
from sidecode_core.lattice import grid
from sidecode_core.lattice.grid import Floats, Integers
from sidecode_core.target import Target
from sidecode_core.v1.lattice_pb2 import Lattice

_SAMPLE_VALUES = 2048
_BLOCK_SIZE = 4096
_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]) % 1


class Quantised(NamedTuple):
    lattice: Lattice
    integers: Integers  # In the chunk's shape.
    reconstruction: NDArray[Any]  # In the chunk's shape and dtype. Its gaps hold anything.


@dataclass(frozen=True, eq=False)
class Source:
    """A chunk's values, or a part of them."""

    values: NDArray[Any]
    gaps: Mask | None
    target: Target
    # The limits of a larger array that these values are part of, if those are to be used.
    outer_limits: NDArray[Any] | None = field(default=None, kw_only=True)

    @cached_property
    def floats(self) -> Floats:
        """The values as float32 or float64, with NaN in the gaps. It may be the caller's memory."""
        floats = self.values.astype(grid.float_type(self.values.dtype), copy=False)
        if self.gaps is not None:
            return np.where(self.gaps, np.nan, floats)
        return (
            floats if floats.flags.writeable else floats.copy()
        )  # Or kernels would compile again.

    def present(self) -> NDArray[Any]:
        """The values that are not gaps, flat."""
        return self.values.ravel() if self.gaps is None else self.values[~self.gaps]

    @cached_property
    def limits(self) -> NDArray[Any] | None:
        """The minimum and the maximum outside the gaps. None if every value is a gap."""
        if self.outer_limits is not None:
            return self.outer_limits
        if not self.values.size or (self.gaps is not None and self.gaps.all()):
            return None
        minima, maxima = self._block_extrema
        return np.array([np.fmin.reduce(minima), np.fmax.reduce(maxima)], self.values.dtype)

    @cached_property
    def extreme_indices(self) -> list[NDArray[np.intp]]:
        """For each of `limits`, the flat indices of the values that equal it and are not gaps."""
        if self.limits is None:
            return []
        pairs = zip(self.limits, self._block_extrema, strict=True)
        return [self._find_value(limit, extrema == limit) for limit, extrema in pairs]

    def _find_value(self, value: Any, block_mask: Mask) -> NDArray[np.intp]:
        """Search from the first block in `block_mask` to the last: usually that is one block."""
        if not (block_starts := np.flatnonzero(block_mask) * _BLOCK_SIZE).size:
            return block_starts
        span = slice(block_starts[0], block_starts[-1] + _BLOCK_SIZE)
        indices = np.flatnonzero(self._comparable_values[span] == value)
        indices += span.start
        return indices if self.gaps is None else indices[~self.gaps.ravel()[indices]]

    @cached_property
    def _block_extrema(self) -> list[NDArray[Any]]:
        """The minimum and the maximum of each block of `_comparable_values`."""
        starts = np.arange(0, self.values.size, _BLOCK_SIZE)
        return [ufunc.reduceat(self._comparable_values, starts) for ufunc in (np.fmin, np.fmax)]

    @cached_property
    def _comparable_values(self) -> NDArray[Any]:
        """The exact values, flat. A gap holds NaN or, for 64-bit integers, a value that occurs."""
        if not grid.is_long(self.values.dtype):
            return self.floats.ravel()
        values = self.values.ravel()
        if self.gaps is None:
            return values
        return np.where(self.gaps.ravel(), values[self.gaps.argmin()], values)

    def part(self, box: Box) -> "Source":
        gaps = None if self.gaps is None else self.gaps[box].copy()
        return Source(self.values[box].copy(), gaps, self.target, outer_limits=self.limits)

    @cached_property
    def sample(self) -> NDArray[Any]:
        """A few of the values that are not gaps, sorted. A lone zero if there is none."""
        places = (scattered(_SAMPLE_VALUES) * self.values.size).astype(np.intp)
        if self.gaps is not None and self.values.size:
            places = places[~self.gaps.ravel()[places]]
        if self.values.size > _SAMPLE_VALUES and places.size > _SAMPLE_VALUES // 4:
            return np.sort(self.values.ravel()[places])
        present = self.present()
        present = present[:: present.size // _SAMPLE_VALUES | 1]
        return np.sort(present) if present.size else np.zeros(1, present.dtype)

    def errors(self, reconstruction: NDArray[Any]) -> measure.Errors:
        return measure.errors(self.values, self.floats, reconstruction, self.target.figure or 1.0)


def scattered(count: int, axis: int = 0) -> NDArray[np.float64]:
    """Evenly spread in [0, 1), yet in step with no period of the data, nor with another axis."""
    turns: NDArray[np.float64] = (np.arange(count) + 0.5) * _IRRATIONALS[axis]
    return turns - np.floor(turns)
