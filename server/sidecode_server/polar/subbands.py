"""The steps for wavelet coefficients: each band in four parts, and finer bands a little later."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from sidecode_core.chunks import Shape
from sidecode_core.cosets import Coset
from sidecode_core.lattice.bands import bands
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.schedule import Layout, Part, Step, side_by_side

PARTS = 4
MOST_DELAY = 9
_SCOUT_PERIOD = 5


@dataclass(frozen=True)
class Subbands:
    shape: Shape
    lattice: Lattice
    delay: int  # Steps from the start of the coarsest band to that of the finest.

    def steps(self, fields: Fields | None) -> Iterator[Step]:
        numbered = list(enumerate(bands(self.lattice)))
        deepest = max(sum(numbered[-1][1].depths), 1)
        tracks = []
        for depth, peers in itertools.groupby(numbered, key=lambda pair: sum(pair[1].depths)):
            wholes = {number: Coset(band.starts, band.strides) for number, band in peers}
            tracks.append((round(depth * self.delay / deepest), self._track(wholes)))
        return side_by_side(tracks)

    def _track(self, wholes: dict[int, Coset]) -> Iterator[Step]:
        for cosets in self._parts():
            yield [
                Part(Layout(whole, whole), number, coset)
                for coset in cosets
                for number, whole in wholes.items()
            ]

    def _parts(self) -> list[list[Coset]]:
        """Scouts, the rest of a sparse grid, the centres of its cells, and what is left."""
        axes = range(len(self.shape))
        longest, *others = sorted(axes, key=lambda axis: -self.shape[axis])
        if others and self.shape[others[0]] > 8:
            strides = {longest: 2, others[0]: 2}
            starts = [
                dict(zip(strides, pair, strict=True)) for pair in ((0, 0), (1, 1), (0, 1), (1, 0))
            ]
        else:
            strides, starts = {longest: 4}, [{longest: start} for start in (0, 2, 1, 3)]
        grid, centres, *rest = (
            Coset(tuple(start.get(a, 0) for a in axes), tuple(strides.get(a, 1) for a in axes))
            for start in starts
        )
        scouts, followers = grid.split(_SCOUT_PERIOD)
        return [[scouts], [followers], [centres], rest]
