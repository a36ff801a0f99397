"""What a small part of a chunk tells of the whole: how costly it is, and which wavelet suits it."""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode.frontends import steps, wavelet
from sidecode.source import Source, scattered
from sidecode_core import pilot
from sidecode_core.chunks import Shape
from sidecode_core.lattice import grid
from sidecode_core.lattice.inpaint import inpaint
from sidecode_core.lattice.wavelet import MOST_ALONE, MOST_AXES, Field, forward, groups, most_levels
from sidecode_core.v1.lattice_pb2 import Lattice

LARGE_CHUNK = 1 << 20  # Past this, time counts for more than the last bytes.
_PART_VALUES = 1 << 16  # Half as many for a large chunk.
_BOXES, _PROBES = 12, 512
_MOST_LEVELS, _MOST_LEVELS_OF_A_SERIES = 6, 9
_BITS_PER_BAND = 8


def typical_part(source: Source) -> tuple[Source, float]:
    """A box about as rough as the whole, and how many times its bytes the whole will need."""
    shape = source.values.shape
    if source.values.size <= _PART_VALUES:
        return source, 1.0
    sides = list(shape)
    while math.prod(sides) > _PART_VALUES >> (source.values.size > LARGE_CHUNK):
        sides[sides.index(max(sides))] = max(sides) * 7 // 8
    size = source.target.figure or float(steps.exact(source.sample).step)
    corners = (_spread(_BOXES, len(shape)) * (np.subtract(shape, sides) + 1)).astype(np.intp)
    whole = _roughness(source, np.zeros_like(corners[:1]), shape, _BOXES * _PROBES, size)[0]
    corner = corners[
        np.abs(_roughness(source, corners, tuple(sides), _PROBES, size) - whole).argmin()
    ]
    (own,) = _roughness(source, corner[None], tuple(sides), _BOXES * _PROBES // 2, size)
    part = source.part(tuple(map(slice, corner, corner + sides)))
    return part, source.values.size / part.values.size * (whole + 0.05) / (own + 0.05)


def best_layout(part: Source, shape: Shape) -> tuple[Lattice, float]:
    """The levels for a chunk of `shape`, and about how many bytes they give `part`.

    Each axis in turn is tried untransformed, and alone.
    """
    lengths = part.values.shape
    axes = sorted(
        (axis for axis in range(len(shape)) if lengths[axis] > 1), key=lambda axis: -shape[axis]
    )
    axes = sorted(axes[:MOST_AXES])

    def layout(shape: Shape, used: set[int], alone: set[int]) -> Lattice:
        most = _MOST_LEVELS if len(used) > 1 else _MOST_LEVELS_OF_A_SERIES
        levels = [min(max(most_levels(length) - 2, 1), most) for length in shape]
        levels = [count * (axis in used) for axis, count in enumerate(levels)]
        return Lattice(levels=levels, alone=sum(1 << axis for axis in alone))

    used, alone = set(axes), set[int]()
    lattice = wavelet.lattice_for(part, layout(lengths, used, alone), wavelet.first_step(part))
    field = grid.coordinates(lattice, part.floats)
    outside = np.count_nonzero(np.isnan(field) & ~np.isnan(part.floats))
    inpaint(field, lattice.levels)
    least = _bits(field, lattice)
    for axis in axes:
        options = [(used - {axis}, alone)] if len(used) > 1 else []
        if len(used - alone) > 1 and len(alone) < MOST_ALONE and (len(axes) > 2 or axis == axes[0]):
            options.append((used, alone | {axis}))
        for option in options:
            if (bits := _bits(field, layout(lengths, *option))) < least:
                least, (used, alone) = bits, option
    return layout(shape, used, alone), least / 8 + outside * (part.values.itemsize + 1)


def lead(part: Source, integers: grid.Integers, coded_bytes: float) -> float:
    """By how many bits a value `coded_bytes` is under a code for the integers' details."""
    known = np.where(np.isnan(part.floats), np.nan, integers)
    places = pilot.places(known.size, min(known.size, pilot.MOST_DETAILS))
    details = pilot.details(known, places, octave=0)
    if not (sizes := np.abs(details[~np.isnan(details)])).size:
        return 0.0
    entropy = float(np.log2(1 + 8 * sizes).mean())  # Of a normal law, to within a third of a bit.
    return max(entropy - 8 * coded_bytes / np.count_nonzero(~np.isnan(known)), 0.0)


def _bits(field: Field, layout: Lattice) -> float:
    """A smooth fit to what the direct coder spends on each coefficient, nudges included."""
    transformed = field.copy()
    forward(transformed, layout)
    fourth = np.minimum(np.square(transformed), np.float32(2**60))
    fourth *= fourth
    bits = np.log2(fourth + 1).sum() / 4 + 3.7 * (fourth / (fourth + np.float32(0.08))).sum()
    bands = (1 + max(each) * (2 ** np.count_nonzero(each) - 1) for each in groups(layout))
    return float(bits + _BITS_PER_BAND * math.prod(bands))


def _roughness(
    source: Source, corners: NDArray[np.intp], sides: Shape, probes: int, unit: float
) -> NDArray[np.float64]:
    """For each box, the mean bits of second differences along the last long axis."""
    strides = np.array(source.floats.strides) // source.floats.itemsize
    axis = max(range(len(sides)), key=lambda axis: (min(sides[axis], 16), axis))
    room = np.subtract(sides, 2 * (np.arange(len(sides)) == axis))
    places = (corners @ strides)[:, None] + (_spread(probes, len(sides)) * room).astype(
        np.intp
    ) @ strides
    before, middle, after = (source.floats.ravel()[places + at * strides[axis]] for at in range(3))
    with np.errstate(all="ignore"):
        bends = np.abs(before.astype(np.float64) - middle - middle + after) / unit
        bits = np.log2(1 + np.fmin(np.fmax(bends, 0), 2.0**60) / 2)
    return np.asarray(bits.mean(axis=1))


def _spread(count: int, axes: int) -> NDArray[np.float64]:
    return np.stack([scattered(count, axis) for axis in range(axes)], axis=1)
