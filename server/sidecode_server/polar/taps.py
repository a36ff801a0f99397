"""Reading the neighbours of many places at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.cosets import Places as Places
from sidecode_core.jit import loose_kernel, scalar

Floats = NDArray[np.float32]
Offsets = NDArray[np.int64]  # (taps, axes)


class Taps(NamedTuple):
    """Tap t reads field `fields[t]`, `offsets[t]` away from a place."""

    fields: NDArray[np.int64]
    offsets: Offsets

    @classmethod
    def of(cls, *groups: tuple[int, Offsets]) -> "Taps":
        fields = np.concatenate([np.full(len(offsets), field) for field, offsets in groups])
        return cls(fields, np.concatenate([offsets for _, offsets in groups]))


def gather(fields: Floats, taps: Taps, places: Places) -> Floats:
    """(taps, places), from fields of shape (count, *chunk)."""
    return _gather(fields.ravel(), np.array(fields.shape[1:]), taps.fields, taps.offsets, places)


@scalar
def mirrored(coordinate: int, offset: int, length: int) -> int:
    """An offset that leaves the axis is turned round, which keeps it on the same lattice."""
    if 0 <= coordinate + offset < length:
        return offset
    return -offset if 0 <= coordinate - offset < length else 0


@loose_kernel
def _gather(
    values: Floats, shape: Offsets, fields: NDArray[np.int64], offsets: Offsets, places: Places
) -> Floats:
    taps, axes = offsets.shape
    shifts = fields.copy()
    for tap in range(taps):
        for axis in range(axes):
            shifts[tap] = shifts[tap] * shape[axis] + offsets[tap, axis]

    # Few places are near an edge, so each axis lists its own, with their coordinates.
    near = np.empty((axes, places.size), np.int32)
    coordinates = np.empty((axes, places.size), np.int32)
    counts = np.zeros(axes, np.int64)
    rest = places.astype(np.float64)
    for axis in range(axes - 1, -1, -1):
        length, reach, count = shape[axis], 0, 0
        for tap in range(taps):
            reach = max(reach, abs(offsets[tap, axis]))
        along = coordinates[axis]
        for at in range(places.size):
            outer = np.floor((rest[at] + 0.5) / length)
            along[at] = rest[at] - outer * length
            rest[at] = outer
        for at in range(places.size):
            near[axis, count] = at
            count += (along[at] < reach) | (along[at] >= length - reach)
        counts[axis] = count

    gathered = np.empty((taps, places.size), np.float32)
    sources = np.empty(places.size, np.int32)
    for tap in range(taps):
        shift, stride = np.int32(shifts[tap]), 1
        for at in range(places.size):
            sources[at] = places[at] + shift
        for axis in range(axes - 1, -1, -1):
            offset = offsets[tap, axis]
            for edge in range(counts[axis] if offset else 0):
                at = near[axis, edge]
                sources[at] += (
                    mirrored(coordinates[axis, at], offset, shape[axis]) - offset
                ) * stride
            stride *= shape[axis]
        row = gathered[tap]
        for at in range(places.size):
            row[at] = values[np.uint32(sources[at])]
    return gathered
