"""A chunk that is quantised step by step, as finely as the server finds that an RMSE needs."""

import numpy as np
from numpy.typing import NDArray

from sidecode.chunk import Chunk
from sidecode.frontends.extremes import pack_extremes
from sidecode.polar.shaping import shape
from sidecode_core import dtypes, shaped
from sidecode_core.errors import ProtocolError
from sidecode_core.lattice.grid import Integers
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.transfer_pb2 import Seal

_LEAST_VALUES = 1 << 14  # Fewer give no estimate of the fused error that is close enough to pay.
_LEAST_TARGET_IN_ULPS = 64
_MAX_PATCH_BITS_PER_VALUE = 0.12  # Just under what shaping saves over rounding.


def suits(chunk: Chunk) -> bool:
    target, dtype = chunk.header.target, chunk.header.dtype
    if target.promise is not Promise.RMSE or not dtypes.is_float(dtype):
        return False
    present = chunk.present()
    if present.size < _LEAST_VALUES:
        return False
    low, high, info = float(present.min()), float(present.max()), np.finfo(dtype)
    largest = max(-low, high) + 2 * shaped.STRETCHES[1] * target.figure
    resolution = max(largest * float(info.eps), float(info.smallest_normal))
    return (
        largest < float(info.max) / 2
        and target.figure > _LEAST_TARGET_IN_ULPS * resolution
        and high - low < target.figure * shaped.SHAPED_LIMIT
        and not chunk.near_marks().any()
        and not _clusters(chunk.source.sample.astype(np.float64) / target.figure)
        and 8 * pack_extremes(chunk.source).ByteSize() < _MAX_PATCH_BITS_PER_VALUE * present.size
    )


def _clusters(sample: NDArray[np.float64]) -> bool:
    """On a plateau or a coarse grid, rounding errs less than a dither would, and for fewer bits.

    `sample` is sorted, and in targets.
    """
    eighth, rises = sample.size // 8, np.diff(sample)
    plateau = (sample[eighth:] - sample[:-eighth]).min() < 0.5
    return bool(plateau or rises[rises > 0].min() > 3)


class ShapedChunk:
    def __init__(self, chunk: Chunk, salt: int) -> None:
        figure, sample = chunk.header.target.figure, chunk.source.sample
        origin = round(float(sample[sample.size // 2]) / figure)
        self.lattice = Lattice(front_end=FrontEnd.ROUNDING, step=figure, origin=origin)
        self.lattice.MergeFrom(pack_extremes(chunk.source))
        self._chunk, self._key = chunk, chunk.header.seed ^ salt
        self._points = chunk.source.floats.astype(np.float64).ravel() / figure - origin
        self._steps = 0

    def quantise(self, places: NDArray[np.int32], stretch: float) -> tuple[Integers, int]:
        """A step's integers and the seed that shaped them. The first step is only rounded."""
        if not shaped.STRETCHES[0] <= stretch <= shaped.STRETCHES[1]:
            raise ProtocolError(f"the plan stretches the grid by {stretch}")
        seed, dither = shaped.dither(self._key, self._chunk.index, self._steps, places.size)
        points = (self._points[places] / stretch + dither).astype(np.float32)
        integers = shape(points, seed) if self._steps else np.rint(points).astype(np.int32)
        self._points[places] = (integers - dither) * stretch
        self._steps += 1
        return integers, seed

    def seal(self) -> Seal:
        points = self._points.reshape(self._chunk.values.shape)
        return self._chunk.seal(shaped.values_of(self.lattice, points, self._chunk.header.dtype))
