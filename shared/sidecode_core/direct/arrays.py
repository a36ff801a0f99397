"""A chunk's integers: as one array after rounding, or band by band after the wavelet."""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.direct.model import Effort, Mask, Model
from sidecode_core.direct.ranges import Stream
from sidecode_core.direct.residuals import MOST_BYTES_PER_VALUE, Singles
from sidecode_core.lattice.bands import Band, bands
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

Integers = NDArray[np.int32]

# By the most values that a chunk may have for each. Few values teach few weights; many take long.
_ROUNDING_EFFORTS = {
    2**8: Effort(taps=3, probes=2, patience=1),
    2**13: Effort(taps=10, probes=4, patience=1),
    2**18: Effort(taps=24, probes=12, patience=8),
    2**20: Effort(taps=18, probes=8, patience=32),
    math.inf: Effort(taps=12, probes=4, patience=128),
}
_WAVELET_EFFORTS = {
    2**20: Effort(taps=4, probes=8, patience=64),
    math.inf: Effort(taps=3, probes=3, patience=256),
}
_HINTS = 3
_SHORT_AXIS = 16


def encode(lattice: Lattice, integers: Integers, gaps: Mask | None, like: int) -> bytes:
    """With the effort that suits a chunk of `like` values, of which these may be a sample."""
    if not integers.any():
        return b""
    stream = Stream.writer(MOST_BYTES_PER_VALUE * integers.size)
    _code(stream, lattice, integers, gaps, like)
    return stream.finish()


def decode(lattice: Lattice, packed: bytes, shape: Shape, gaps: Mask | None) -> Integers:
    """`lattice` has been checked against `shape`."""
    integers = np.zeros(shape, np.int32)
    if packed and integers.size:
        _code(Stream.reader(packed), lattice, integers, gaps, integers.size)
    return integers


def _code(
    stream: Stream, lattice: Lattice, integers: Integers, gaps: Mask | None, size: int
) -> None:
    # Short axes go first: rows are then long, and each channel has the whole of those before it.
    order = np.argsort(np.minimum(integers.shape, _SHORT_AXIS), kind="stable")
    stream.number(1, 1)  # So that no stream is empty.
    banded = lattice.front_end == FrontEnd.WAVELET
    efforts = _WAVELET_EFFORTS if banded else _ROUNDING_EFFORTS
    effort = next(effort for most, effort in efforts.items() if size <= most)
    if banded:
        _code_bands(stream, lattice, integers, order, effort)
        return
    turned = np.ascontiguousarray(integers.transpose(order))
    Model(stream, effort).code(turned, True, None if gaps is None else gaps.transpose(order))
    if stream.decoding:
        integers.transpose(order)[...] = turned


def _code_bands(
    stream: Stream, lattice: Lattice, integers: Integers, order: NDArray[np.intp], effort: Effort
) -> None:
    model = Model(stream, effort, _HINTS)
    sizes: dict[Band, Singles] = {}  # Of each coded band's errors, blurred.
    for band in bands(lattice):
        view = integers[band.box].transpose(order)
        values = np.ascontiguousarray(view)
        if not stream.number(bool(values.any()), 1):
            sizes[band] = np.zeros(values.shape, np.float32)
            continue
        hints = [
            _stretch(
                sizes[other], np.floor_divide(other.strides, band.strides)[order], values.shape
            )
            for other in _relatives(band, list(sizes))[:_HINTS]
        ]
        hints = (hints * _HINTS)[:_HINTS] or [np.zeros(values.shape, np.float32)] * _HINTS
        sizes[band] = _blur(model.code(values, smooth=not sizes, hints=hints))
        if stream.decoding:
            view[...] = values


def _relatives(band: Band, coded: list[Band]) -> list[Band]:
    """The bands that say most of this one: its parent in each group, then its latest siblings."""
    relatives = []
    for group, depth in enumerate(band.depths):
        above = (*band.depths[:group], depth - 1, *band.depths[group + 1 :])
        if parents := [other for other in coded if other.depths == above]:
            relatives.append(min(parents, key=lambda other: _turns(band, other)))
    return relatives + [other for other in reversed(coded) if other.depths == band.depths]


def _turns(one: Band, other: Band) -> int:
    """The axes along which only one of the two is high-pass."""
    return sum(bool(a) != bool(b) for a, b in zip(one.starts, other.starts, strict=True))


def _stretch(sizes: Singles, ratios: NDArray[np.int64], shape: Shape) -> Singles:
    """To the shape of a band that is `ratios` times as dense."""
    for axis in reversed(range(len(shape))):
        if (ratios[axis], sizes.shape[axis]) != (1, shape[axis]):
            sizes = sizes.take(np.arange(shape[axis]) // ratios[axis], axis, mode="clip")
    return sizes


def _blur(sizes: Singles) -> Singles:
    """By 1, 2, 1 along the last two axes, with the ends repeated."""
    for axis in range(max(sizes.ndim - 2, 0), sizes.ndim):
        rows = sizes.swapaxes(0, axis)
        blurred = rows + rows
        blurred[1:] += rows[:-1]
        blurred[:1] += rows[:1]
        blurred[:-1] += rows[1:]
        blurred[-1:] += rows[-1:]
        blurred *= np.float32(0.25)
        sizes = blurred.swapaxes(0, axis)
    return sizes
