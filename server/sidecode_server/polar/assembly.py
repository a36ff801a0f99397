"""Putting a chunk together from the integers of its steps."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from sidecode_core import lattice, shaped
from sidecode_core.lattice import ranks
from sidecode_core.lattice.grid import Integers
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_server.beliefs import Beliefs
from sidecode_server.polar.fusion import Fusion
from sidecode_server.polar.taps import Floats, Places
from sidecode_server.slot import Decoded, Slot

_SALT_SAMPLES = 4096
_QUANTILE_IN_SCALES = 2.0
_MIN_RANK_SCALE = 0.03


class Binning(NamedTuple):
    """What binning needs to know of a step."""

    beliefs: Beliefs
    shaped_seed: int | None = None


class FixedAssembly:
    """The sender settled every integer at the start."""

    unit = width = 1.0
    stretch, salt = 0.0, 0

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._integers = np.zeros(slot.shape, np.int32)
        self._lattice = Lattice()

    def set_lattice(self, grid: Lattice) -> None:
        self._lattice = grid

    def prepare(self, beliefs: Beliefs) -> Binning:
        if not ranks.has_ranks(self._lattice):
            return Binning(beliefs)
        # Each component becomes the logistic over the ranks that shares two of its quantiles.
        lower, upper = (
            ranks.compute_ranks(self._lattice, beliefs.means + scale_count * beliefs.scales)
            for scale_count in (-_QUANTILE_IN_SCALES, _QUANTILE_IN_SCALES)
        )
        scales = np.maximum((upper - lower) / (2 * _QUANTILE_IN_SCALES), _MIN_RANK_SCALE)
        means = (lower + upper) / 2
        return Binning(
            Beliefs(beliefs.weights, means.astype(np.float32), scales.astype(np.float32))
        )

    def accept(self, places: Places, binned: Integers) -> Floats:
        """Returns the values as the model sees them."""
        integers = ranks.convert_from_ranks(self._lattice, binned)
        self._integers.ravel()[places] = integers
        return integers.astype(np.float32)

    def finish(self, grid: Lattice) -> Decoded:
        slot = self._slot
        return Decoded(lattice.reconstruct(grid, self._integers, slot.header.dtype, slot.gaps))


class ShapedAssembly:
    """Each step has its own dithered grid, `stretch` targets wide, and is fused as it comes."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        # Without a salt, a side that is a result under the same seed would follow the dither.
        samples = (side.ravel()[:: side.size // _SALT_SAMPLES | 1] for side in slot.sides)
        self.salt = zlib.crc32(b"".join(sample.tobytes() for sample in samples))
        self._fusion = Fusion(slot.present)
        self._points, self._fused = np.zeros((2, math.prod(slot.shape)))
        self._beliefs: Beliefs | None = None
        self._steps = 0
        self.unit = self.stretch = self._fusion.stretch()  # The model's unit is the first stretch.

    @property
    def width(self) -> float:
        return self.stretch / self.unit

    def prepare(self, beliefs: Beliefs) -> Binning:
        self._beliefs = beliefs
        seed, dither = self._dither(beliefs.means.shape[1])
        means = beliefs.means + dither.astype(np.float32)
        return Binning(Beliefs(beliefs.weights, means, beliefs.scales), seed)

    def accept(self, places: Places, integers: Integers) -> Floats:
        self._points[places] = points = (integers - self._dither(places.size)[1]) * self.stretch
        self._fused[places] = self._fusion.fuse(points, self.stretch, self._beliefs)
        self.stretch = self._fusion.stretch()
        self._steps += 1
        return (points / self.unit).astype(np.float32)

    def finish(self, grid: Lattice) -> Decoded | None:
        slot = self._slot
        error = self._fusion.checked_error(slot.seal.error)
        if error is None:
            return None
        agreed, fused = (
            shaped.values_of(grid, points.reshape(slot.shape), slot.header.dtype)
            for points in (self._points, self._fused)
        )
        # The corrections increase no value's error, so the estimate errs on the high side.
        return Decoded(agreed, lattice.apply_corrections(grid, fused), error)

    def _dither(self, count: int) -> tuple[int, shaped.Offsets]:
        key = self._slot.header.seed ^ self.salt
        return shaped.dither(key, self._slot.index, self._steps, count)
