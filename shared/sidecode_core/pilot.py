"""The polar codec's pilot: how a few scattered values stand out from their neighbours."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.v1.polar_pb2 import PolarPilot

MOST_DETAILS = 1024
MOST_EXPONENT = 1100
_GOLDEN = np.uint64(0x9E3779B9)  # 2^32 over the golden ratio.


def least_offer(message: PolarPilot) -> int:
    """The direct coder's estimated bytes with the better front end, or 0 if it gives none."""
    return min(filter(None, (message.rounding_bytes, message.wavelet_bytes)), default=0)


def most_octave(shape: Shape) -> int:
    return max(max(shape).bit_length() - 4, 0)


def places(size: int, count: int) -> NDArray[np.int64]:
    """Flat indices, evenly spread and in step with no period of the data."""
    turns = np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN % 2**32
    return (turns * np.uint64(size) >> 32).astype(np.int64)


def strides_of(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def details(floats: NDArray[Any], at: NDArray[np.int64], octave: int) -> NDArray[np.float64]:
    """Each value less the mean of those 2^octave away along every long axis; NaN beside a gap.

    Flat indices wrap round the chunk, so `at` may be any places, shifted by any lag.
    """
    span = 1 << octave
    longest = max(floats.shape)
    axes = zip(floats.shape, strides_of(floats.shape), strict=True)
    shifts = [span * stride for length, stride in axes if length > 4 * span or length == longest]
    flat = floats.ravel()
    around = np.zeros(at.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        for shift in shifts:
            around += flat.take(at + shift, mode="wrap")
            around += flat.take(at - shift, mode="wrap")
        around /= -2 * len(shifts)
        around += flat.take(at, mode="wrap")
    return around
