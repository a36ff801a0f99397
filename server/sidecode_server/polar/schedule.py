"""The order in which a chunk's integers are asked for: coarse to fine, in few steps."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sidecode_core.chunks import Shape
from sidecode_core.cosets import Coset


@dataclass(frozen=True)
class Layout:
    """Where a pass lies. Its places all have their decoded neighbours in the same directions."""

    coset: Coset
    region: Coset  # Its level or its band, which holds those neighbours too.
    channel: int = 0
    links: tuple[tuple[int, ...], ...] = ()  # Offsets to the channels that are decoded before it.

    @property
    def is_band(self) -> bool:
        return self.coset == self.region


@dataclass(frozen=True)
class Part:
    """The places of a pass that one step carries."""

    layout: Layout
    band: int
    within_band: Coset

    @property
    def coset(self) -> Coset:
        return (
            self.within_band.within(self.layout.region) if self.layout.is_band else self.within_band
        )


Step = list[Part]


def size_of(step: Step, shape: Shape) -> int:
    return sum(part.coset.size(shape) for part in step)


def side_by_side(tracks: Iterable[tuple[int, Iterator[Step]]]) -> Iterator[Step]:
    """Run tracks together, each starting so many steps late. Each is advanced only when due."""
    waiting = list(tracks)
    for time in itertools.count():
        due = [
            (delay, steps, next(steps, None) if delay <= time else []) for delay, steps in waiting
        ]
        waiting = [(delay, steps) for delay, steps, step in due if step is not None]
        if not waiting:
            return
        if merged := [part for _, _, step in due for part in step or ()]:
            yield merged
