"""The bits of a fine grid that lie under the integers. They are noise, and travel as they are."""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.gaps import Mask
from sidecode_core.jit import kernel
from sidecode_core.lattice.grid import Integers
from sidecode_core.v1.lattice_pb2 import Lattice

Points = NDArray[np.int64]


def pack(lattice: Lattice, integers: Integers, points: Points, gaps: Mask | None) -> bytes:
    widths = _widths(lattice, integers, gaps)
    packed = np.zeros(math.ceil(widths.sum() / 8), np.uint8)
    _write(points.ravel() >> (lattice.shift - widths), widths, packed)
    return packed.tobytes()


def join(lattice: Lattice, integers: Integers, gaps: Mask | None) -> Points:
    """Each value's point on the grid, counted from zero."""
    widths = _widths(lattice, integers, gaps)
    if len(lattice.low_bits) != math.ceil(widths.sum() / 8):
        raise ProtocolError("the low bits do not match their integers")
    low = np.empty(integers.size, np.int64)
    _read(np.frombuffer(lattice.low_bits, np.uint8), widths, low)
    low <<= lattice.shift - widths
    low += _high(lattice, integers) << lattice.shift
    return low.reshape(integers.shape)


def _high(lattice: Lattice, integers: Integers) -> Points:
    return integers.ravel().astype(np.int64) + lattice.origin


def _widths(lattice: Lattice, integers: Integers, gaps: Mask | None) -> NDArray[np.uint8]:
    """How many of the low bits travel. A float has fewer of them the larger it is."""
    widths = np.full(integers.size, lattice.shift, np.uint8)
    if lattice.precision:
        high = _high(lattice, integers)
        _, high_bits = np.frexp(np.maximum(high, ~high))
        widths = np.clip(lattice.precision - high_bits, 0, lattice.shift).astype(np.uint8)
    if gaps is not None:
        widths[gaps.ravel()] = 0
    return widths


@kernel
def _write(fields: Points, widths: NDArray[np.uint8], packed: NDArray[np.uint8]) -> None:
    held = count = end = 0
    for at in range(fields.size):
        held |= (fields[at] & ((1 << widths[at]) - 1)) << count
        count += widths[at]
        while count >= 8:
            packed[end] = held & 255
            held, count, end = held >> 8, count - 8, end + 1
    if count:
        packed[end] = held


@kernel
def _read(packed: NDArray[np.uint8], widths: NDArray[np.uint8], fields: Points) -> None:
    held = count = end = 0
    for at in range(fields.size):
        while count < widths[at]:
            held, count, end = held | packed[end] << count, count + 8, end + 1
        fields[at] = held & ((1 << widths[at]) - 1)
        held, count = held >> widths[at], count - widths[at]
