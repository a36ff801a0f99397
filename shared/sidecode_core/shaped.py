"""The grid of a shaped chunk, whose dither makes each error independent of its value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import philox
from sidecode_core.lattice import grid
from sidecode_core.v1.lattice_pb2 import Lattice

Offsets = NDArray[np.float64]

SHAPED_MSE = 0.1298  # Of a shaped step, in squared grid spacings.
STRETCHES = (1.0, 16.0)  # The least and the most that a plan may name.
SHAPED_LIMIT = 1 << 17  # No value lies further than this many targets from the lattice's origin.
_STREAM = 0x504F4C41  # Keeps these counters apart from the race's.


def dither(key: int, chunk: int, step: int, count: int) -> tuple[int, Offsets]:
    """The seed that shapes a step, and an offset in [0, 1) for each of its values."""
    counters = np.arange(1 + -(-count // 4), dtype=np.uint64) + np.uint64(step << 32)
    words = philox.derive(np.full(counters.size, key, np.uint64), counters, chunk, _STREAM)
    return int(words[0]), words[1:].astype("<u8").view("<u2")[:count] / 2.0**16


def values_of(lattice: Lattice, points: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`points` are in targets from the origin: each is (integer - dither) * stretch."""
    return grid.values_at(lattice, points, lattice.origin, dtype)
