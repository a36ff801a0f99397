"""A sender's share of docs/protocol-polar.md, written plainly from the page."""

import itertools
import math

import numpy as np

from sidecode_core.lattice.bands import bands
from sidecode_core.philox import philox


def pilot_places(size, count):
    return [(k * 0x9E3779B9 % 2**32) * size // 2**32 for k in range(1, count + 1)]


def details(values, count, octave):
    span, shape, flat = 2**octave, values.shape, values.ravel().tolist()
    long = [axis for axis, length in enumerate(shape) if length > 4 * span or length == max(shape)]
    shifts = [sign * span * math.prod(shape[axis + 1 :]) for axis in long for sign in (1, -1)]
    return [
        flat[place] - sum(flat[(place + shift) % len(flat)] for shift in shifts) / len(shifts)
        for place in pilot_places(len(flat), count)
    ]


def entries(numbers, axes):
    entry, numbers = [0, 1, 1, 0] + [0] * axes + [1] * axes, list(numbers)
    while numbers:
        mask = numbers.pop(0)
        entry = [numbers.pop(0) if mask & 2**i else old for i, old in enumerate(entry)]
        yield entry


def places(numbers, shape, lattice):
    whole, axes, listed = np.arange(math.prod(shape)).reshape(shape), len(shape), []
    arrays = [whole[band.box] for band in bands(lattice)] if lattice.levels else [whole]
    for first, count, every, skip, *rest in entries(numbers, axes):
        for band in arrays[first : first + count]:
            indices = itertools.product(*map(range, rest[:axes], band.shape, rest[axes:]))
            kept = [int(band[index]) for index in indices][::every]
            listed += [place for at, place in enumerate(kept) if not skip or at % skip]
    return listed


def dither(key, chunk, plan, count):
    """The step's seed, and 2^16 times each offset."""

    def word(j):
        low, high, _, _ = philox(*map(np.uint64, (key, j + (plan << 32), chunk, 0x504F4C41)))
        return int(low) + (int(high) << 32)

    return word(0), [word(1 + at // 4) >> 16 * (at % 4) & 0xFFFF for at in range(count)]


def shaped_values(integers, offsets, stretch, lattice):
    pairs = zip(integers, offsets, strict=True)
    return [((q - u / 2**16) * stretch + lattice.origin) * lattice.step for q, u in pairs]
