"""The grid of whole multiples of a step, on which both front ends rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.jit import kernel
from sidecode_core.v1.lattice_pb2 import Lattice

Integers = NDArray[np.int32]
Floats = NDArray[np.floating[Any]]

INTEGER_BITS = 23  # Magnitudes stay under 2^23, so that float32 holds them and their halves.
INTEGER_LIMIT = 1 << INTEGER_BITS
MOST_SHIFT = 63 - INTEGER_BITS
MOST_DECIMALS = 22  # Greater powers of ten are not exact in float64.


def is_long(dtype: np.dtype[Any]) -> bool:
    """Integers of 64 bits are the only values that float64 cannot hold."""
    return dtype.kind in "iu" and dtype.itemsize == 8


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Kernels are compiled for two types only. This is the narrower one that serves."""
    return np.promote_types(dtype, np.float32)


def step_of(lattice: Lattice) -> tuple[float, float]:
    """The step as a fraction: 0.1 is not a float64, so decimals come exact only by division."""
    return lattice.step or 1.0, float(10**lattice.decimals)


def values_at(
    lattice: Lattice, points: NDArray[Any], origin: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """The values that lie `origin + points` steps from zero."""
    step, divisor = step_of(lattice)
    if is_long(dtype) and points.dtype.kind == "i":
        wrapped = (points.astype(np.int64) + origin) * np.int64(min(step, 2.0**62))
        return wrapped.view(dtype)
    floats = np.empty(points.shape, dtype if dtype == np.float32 else np.float64)
    _scale(points.ravel(), origin, step, divisor, floats.ravel())
    return cast(floats, dtype)


def cast(floats: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    """To the nearest value of `dtype`. It may overwrite `floats`."""
    if dtypes.is_float(dtype):
        with np.errstate(over="ignore"):
            return floats.astype(dtype, copy=False)
    span = np.iinfo(dtype)
    top = math.nextafter(span.max, 0) if is_long(dtype) else span.max
    np.fmin(np.fmax(np.rint(floats, out=floats), span.min, out=floats), top, out=floats)
    return floats.astype(dtype)


def coordinates(lattice: Lattice, floats: Floats) -> NDArray[np.float32]:
    """Where values lie among the integers, unrounded. What is absurdly far out becomes NaN."""
    step, divisor = step_of(lattice)
    # An integer stands for the middle of the 2^shift points that share it.
    origin = lattice.origin + 0.5 - 0.5 / 2**lattice.shift
    located = np.empty(floats.shape, np.float32)
    _locate(floats.ravel(), origin, step * 2**lattice.shift / divisor, located.ravel())
    return located


@kernel
def _scale(points: NDArray[Any], origin: int, step: float, divisor: float, out: Floats) -> None:
    for at in range(points.size):
        out[at] = (points[at] + origin) * step / divisor


@kernel
def _locate(floats: Floats, origin: float, step: float, out: Floats) -> None:
    for at in range(floats.size):
        located = floats[at] / step - origin
        out[at] = located if abs(located) < 4.0 * INTEGER_LIMIT else np.nan
