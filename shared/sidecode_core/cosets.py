"""Cosets: the regular subsets of a chunk by which the server asks for its integers.

The sender follows whatever order the server names, so a better order needs no new sender.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box, Shape
from sidecode_core.errors import ProtocolError
from sidecode_core.gaps import Mask
from sidecode_core.jit import bare_kernel
from sidecode_core.lattice.bands import bands
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

Places = NDArray[np.int32]  # Flat indices into a chunk.

_MOST_COSETS = 1 << 14  # In a step.


@dataclass(frozen=True)
class Coset:
    """The places `starts + k * strides` in C order, thinned twice.

    Of those it keeps the first and each `every`-th after it. Of these it drops the first and each
    `skip`-th after it, unless `skip` is 0.
    """

    starts: tuple[int, ...]
    strides: tuple[int, ...]
    every: int = 1
    skip: int = 0

    @property
    def box(self) -> Box:
        return tuple(slice(a, None, b) for a, b in zip(self.starts, self.strides, strict=True))

    def size(self, shape: Shape) -> int:
        whole = math.prod(len(range(n)[span]) for n, span in zip(shape, self.box, strict=True))
        kept = -(-whole // self.every)
        return kept + (-kept // self.skip if self.skip else 0)

    def split(self, period: int) -> tuple["Coset", "Coset"]:
        """Into one place in each `period`, and the rest."""
        return replace(self, every=period), replace(self, skip=period)

    def within(self, band: "Coset") -> "Coset":
        """This coset of a band's own array, as a coset of the chunk."""
        axes = list(zip(self.starts, self.strides, band.starts, band.strides, strict=True))
        starts = tuple(origin + start * unit for start, _, origin, unit in axes)
        return replace(self, starts=starts, strides=tuple(a * b for _, a, _, b in axes))

    def places(self, shape: Shape) -> Places:
        """As flat indices into the chunk."""
        rows = np.zeros(1, np.int64)
        for length, span in zip(shape[:-1], self.box, strict=False):
            rows = np.add.outer(rows * length, np.arange(length)[span]).ravel()
        along = range(shape[-1])[self.box[-1]]
        places = np.empty(self.size(shape), np.int32)
        _list(rows * shape[-1] + along.start, len(along), along.step, self.every, self.skip, places)
        return places


@bare_kernel
def _list(
    rows: NDArray[np.int64], length: int, stride: int, every: int, skip: int, places: Places
) -> None:
    """Each row starts at its place and holds `length` places, `stride` apart."""
    filled = first = until_skip = 0
    for row in rows:
        at = first
        while at < length:
            if skip and not until_skip:
                at, until_skip = at + every, skip - 1
                continue
            run = length - at if every == 1 else (length - at + every - 1) // every
            run = min(run, until_skip) if skip else run
            for i in range(run):
                places[np.uint64(filled + i)] = row + (at + i * every) * stride
            filled, at, until_skip = filled + run, at + run * every, until_skip - run
        first = at - length


def coded_places(step: Sequence[Coset], shape: Shape, gaps: Mask | None) -> Places:
    """Those of a step, in the order in which they are coded."""
    each = [coset.places(shape) for coset in step]
    places = each[0] if len(each) == 1 else np.concatenate([np.empty(0, np.int32), *each])
    return places if gaps is None else places[~gaps.ravel()[places]]


def bands_of(lattice: Lattice, axes: int) -> list[Coset]:
    """Without the wavelet, the chunk is one band."""
    if lattice.front_end != FrontEnd.WAVELET:
        return [Coset((0,) * axes, (1,) * axes)]
    return [Coset(band.starts, band.strides) for band in bands(lattice)]


def pack(step: Iterable[tuple[int, Coset]]) -> list[int]:
    """A step, given as band numbers and cosets of those bands. Consecutive bands share an entry."""
    entries: list[list[int]] = []
    for band, coset in step:
        entry = [band, 1, coset.every, coset.skip, *coset.starts, *coset.strides]
        if entries and sum(entries[-1][:2]) == band and entries[-1][2:] == entry[2:]:
            entries[-1][1] += 1
        else:
            entries.append(entry)
    numbers: list[int] = []
    for index, entry in enumerate(entries):
        before = entries[index - 1] if index else _whole(len(entry) // 2 - 2)
        changed = [at for at in range(len(entry)) if entry[at] != before[at]]
        numbers += [sum(1 << at for at in changed), *(entry[at] for at in changed)]
    return numbers


def unpack(numbers: Sequence[int], every_band: list[Coset], shape: Shape) -> list[Coset]:
    """The step's cosets of the chunk."""
    step = []
    for entry in _entries(numbers, len(shape)):
        starts, strides = entry[4 : 4 + len(shape)], entry[4 + len(shape) :]
        if not all((entry[2], *strides)) or sum(entry[:2]) > len(every_band):
            raise ProtocolError("the plan names a coset that the chunk does not have")
        coset = Coset(starts, strides, *entry[2:4])
        step += [coset.within(band) for band in every_band[entry[0] : sum(entry[:2])]]
        if not entry[1] or len(step) > _MOST_COSETS:
            raise ProtocolError("the plan names no band in an entry, or too many cosets")
    # Listing a coset takes as long as it has places before thinning.
    sizes = [Coset(coset.starts, coset.strides).size(shape) for coset in step]
    if not all(sizes) or sum(sizes) > math.prod(shape):
        raise ProtocolError("the plan names an empty coset, or more values than the chunk has")
    return step


def _entries(numbers: Sequence[int], axes: int) -> Iterator[tuple[int, ...]]:
    """Each comes as a mask of the numbers in which it differs from the one before, then those."""
    entry, rest = _whole(axes), iter(numbers)
    for mask in rest:
        changed = [at for at in range(len(entry)) if mask >> at & 1]
        changes = dict(zip(changed, rest, strict=False))
        if len(changes) != mask.bit_count():
            raise ProtocolError("the plan has an entry that is cut short, or has too many numbers")
        entry = [changes.get(at, number) for at, number in enumerate(entry)]
        yield tuple(entry)


def _whole(axes: int) -> list[int]:
    """The entry for all of band 0."""
    return [0, 1, 1, 0, *[0] * axes, *[1] * axes]
