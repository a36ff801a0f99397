"""Past values in disguise, so that a network cannot learn a short history by heart.

Much of what holds for an array holds for its mirror image, for its negative, and for a side array
in the source's role. The network is told of the guise, so it need not believe that all does.
"""

from typing import NamedTuple

import numpy as np

from sidecode_server.models.mixture.frame import Frame, record_axis
from sidecode_server.polar.taps import Floats


class Guise(NamedTuple):
    mirrored: tuple[int, ...] = ()  # Axes.
    negated: bool = False
    lead: int = 0  # The array that plays the source: itself, or a side array, counted from 1.

    @classmethod
    def draw(cls, frame: Frame, random: np.random.Generator, only_mirrors: bool) -> "Guise":
        negated, swapped, *turned = (random.random(2 + len(frame.shape)) < 0.5).tolist()
        mirrored = tuple(np.flatnonzero(frame.long_axes & turned).tolist())
        if only_mirrors:
            return cls(mirrored)
        return cls(mirrored, negated, swapped * int(random.integers(1, frame.sides + 1)))

    def keeps_positions(self, frame: Frame) -> bool:
        return set(self.mirrored) <= {record_axis(frame.shape)}

    def clues(self, frame: Frame) -> Floats:
        """All zero for `PLAIN`."""
        mirrored = (axis in self.mirrored for axis in range(len(frame.shape)))
        return np.array([*mirrored, self.negated, self.lead > 0], np.float32)


PLAIN = Guise()
