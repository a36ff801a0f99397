"""The wavelet's subbands: the sets of coefficients that share their statistics."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidecode_core.chunks import Box
from sidecode_core.lattice import wavelet
from sidecode_core.v1.lattice_pb2 import Lattice


class Band(NamedTuple):
    depths: tuple[int, ...]  # In each of `wavelet.groups`: 0 is its low-pass, 1 the coarsest.
    starts: tuple[int, ...]  # On each axis; 0 where the band is low-pass.
    strides: tuple[int, ...]

    @property
    def box(self) -> Box:
        return tuple(map(slice, self.starts, itertools.repeat(None), self.strides))


def bands(lattice: Lattice) -> list[Band]:
    """Coarse to fine, by the sum of their depths. None is empty, and they cover the chunk."""
    listed = [
        Band(
            sum((part.depths for part in parts), ()),
            tuple(map(max, zip(*(part.starts for part in parts), strict=True))),
            tuple(map(max, zip(*(part.strides for part in parts), strict=True))),
        )
        for parts in itertools.product(*map(_of_group, wavelet.groups(lattice)))
    ]
    return sorted(listed, key=lambda band: sum(band.depths))


def _of_group(levels: Sequence[int]) -> Iterator[Band]:
    yield Band((0,), (0,) * len(levels), tuple(1 << count for count in levels))
    for depth, level in enumerate(range(max(levels), 0, -1), start=1):
        strides = tuple(1 << min(count, level) for count in levels)
        halves = [(0, 1 << level - 1) if count >= level else (0,) for count in levels]
        for starts in itertools.islice(itertools.product(*halves), 1, None):
            yield Band((depth,), starts, strides)
