"""What the context network is shown of each place: its surroundings, as far as they are decoded.

*Taps* are differences among neighbours, in groups, each group scaled to about unit size. The
network may filter them to move its mean. *Clues* say what kind of place this is.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.lattice import grid, wavelet
from sidecode_core.lattice.inpaint import inpaint
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_server.models.mixture.frame import Frame
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.schedule import Layout
from sidecode_server.polar.taps import Floats, Offsets, Places, Taps, gather

_NEAR = 12  # Neighbours that are read in every array.
_MOST_SIDES = 4
_LEAST_SIZE = np.float32(0.2)  # Rounding hides what is smaller.
_FARTHEST_LEVEL = 6  # In deviations.

Seen = tuple[list[Floats], Floats, Floats]  # Groups of taps, levels, and surprises.


class View:
    """Values are in the default model's unit, and arrays are (features, places)."""

    def __init__(
        self,
        frame: Frame,
        fields: Fields,
        sides: Sequence[NDArray[Any]],
        lattice: Lattice,
        unit: float,
    ) -> None:
        self._frame, self._fields, self._lattice = frame, fields, lattice
        self._near = np.vstack((np.zeros(len(frame.shape), int), frame.neighbours[:_NEAR]))
        self._misses = np.zeros((1, *fields.shape), np.float32)
        mean, deviation = frame.moments[0]
        step, divisor = grid.step_of(lattice)
        step *= 2**lattice.shift / divisor
        self._middle = np.float32(np.clip((mean / step - lattice.origin) / unit, -1e9, 1e9))
        self._spread = np.float32(np.clip(deviation / step / unit, 1e-9, 1e9))

        self._sides = np.empty((min(frame.sides, _MOST_SIDES), *fields.shape), np.float32)
        for at, side in enumerate(self._sides):
            side[:] = frame.standardised(at, sides[at]).clip(-1e3, 1e3) * self._spread
            side += self._middle
            inpaint(side, [length > 4 for length in fields.shape])
        if lattice.front_end == FrontEnd.WAVELET:
            # Transformed back: the residuals so far, the values so far, and the first side.
            self._pictures = np.stack([self._sides[0]] * 3)
            for side in self._sides:
                wavelet.forward(side, lattice)

    @staticmethod
    def widths(frame: Frame, bands: bool) -> tuple[int, int]:
        """How many taps there are, and how many clues."""
        far, sides = len(frame.neighbours), min(frame.sides, _MOST_SIDES)
        near, common = min(far, _NEAR), 3 * len(frame.shape) + 4
        if bands:
            return far + (5 + sides) * (near + 1) - 1, common + 2 * near + sides + 9
        return 3 * far + sides * (near + 1) + 1, common + far + 2 * sides + 5

    def note(self, places: Places, misses: Floats) -> None:
        """How far decoded values lay from what the default expected."""
        self._misses.ravel()[places] = misses

    def refresh(self) -> None:
        """After more values have been decoded."""
        if self._lattice.front_end == FrontEnd.WAVELET:
            residuals, values, _ = self._pictures
            residuals[:] = self._fields.all[Field.RESIDUAL]
            values[:] = residuals + self._fields.all[Field.GUIDE]
            wavelet.inverse(residuals, self._lattice)
            wavelet.inverse(values, self._lattice)

    def look(self, layout: Layout, places: Places, centres: Floats, scales: Floats) -> list[Floats]:
        """The taps, then the clues, at places for which the default expects these."""
        strides = np.array(layout.region.strides)
        units = np.where(self._frame.long_axes, strides, 1)
        see = self._in_band if layout.is_band else self._in_level
        groups, levels, surprises = see(units, places, centres)
        least = scales + _LEAST_SIZE
        sizes = np.sqrt([np.einsum("ij,ij->j", it, it) / len(it) + least**2 for it in groups])
        halves = np.maximum(strides // 2, 1) if layout.is_band else strides
        odd = np.array(layout.coset.starts) // halves % 2
        kind = np.r_[odd, np.log2(units) / 2, units == 1, math.log(self._spread) / 2 - 2]
        # Where in its cell the centre lies matters only to a narrow prediction.
        turns, narrow = np.float32(2 * math.pi) * centres, 1 / (1 + 4 * scales**2)
        return [
            *(group / size for group, size in zip(groups, sizes, strict=True)),
            np.log1p(surprises.clip(-0.5)),
            np.log(sizes / least),
            ((levels - self._middle) / self._spread).clip(-_FARTHEST_LEVEL, _FARTHEST_LEVEL),
            np.stack((np.sin(turns) * narrow, np.cos(turns) * narrow, np.log(scales) / 2)),
            np.broadcast_to(kind[:, None].astype(np.float32), (kind.size, places.size)),
        ]

    def _in_level(self, units: Offsets, places: Places, centres: Floats) -> Seen:
        residuals, guides, surprises, sides = self._around(units, places)
        apart, expected = sides - guides[: len(self._near)], centres - guides[0]
        groups = [
            (residuals[1:] - expected) * (surprises[1:] != 0),
            *_read(self._misses, [0], self._frame.neighbours * units, places),
            guides[1:] - guides[0],
            *(apart[:, 1:] - apart[:, :1]),
            np.vstack((apart[:, 0], expected)),
        ]
        return groups, np.vstack((centres, sides[:, 0])), surprises[1:]

    def _in_band(self, units: Offsets, places: Places, centres: Floats) -> Seen:
        """Half a spacing away lie the band's siblings and its parents."""
        residuals, guides, surprises, sides = self._around(units, places)
        near, halfway = len(self._near), self._near * np.maximum(units // 2, 1)
        kin = (Field.RESIDUAL, Field.SURPRISE)
        kin_residuals, kin_surprises = _read(self._fields.all, kin, halfway, places)
        pictures = _read(self._pictures, range(3), halfway, places)
        gain = np.float32(math.sqrt(math.prod(units)) / 2)  # Of a coefficient over a value.
        groups = [
            residuals[1:],
            np.vstack((guides[:near], centres)),
            *(sides - guides[:near]),
            kin_residuals,
            gain * pictures[0],
            *(gain * (pictures[1:, 1:] - pictures[1:, :1])),
        ]
        return groups, pictures[1:, 0], np.vstack((surprises[1:near], kin_surprises))

    def _around(self, units: Offsets, places: Places) -> tuple[Floats, ...]:
        """Residuals, guides, surprises and side arrays, each from the place itself outwards."""
        far = np.vstack((self._near[:1], self._frame.neighbours)) * units
        fields = _read(self._fields.all, (Field.RESIDUAL, Field.GUIDE, Field.SURPRISE), far, places)
        return *fields, _read(self._sides, range(len(self._sides)), self._near * units, places)


def _read(arrays: Floats, which: Sequence[int], offsets: Offsets, places: Places) -> Floats:
    """(which, offsets, places)."""
    taps = gather(arrays, Taps.of(*((each, offsets) for each in which)), places)
    return taps.reshape(len(which), len(offsets), places.size)
