"""Models that say how each value is distributed, given the side data. They serve either codec."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.cosets import Places
from sidecode_core.lattice import grid
from sidecode_core.race.course import Course
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_server.beliefs import Beliefs
from sidecode_server.models.base import DecoderModel
from sidecode_server.models.blending import Blending
from sidecode_server.polar.advice import Advice
from sidecode_server.race.density import MixedDensity
from sidecode_server.slot import Slot

DEVIATIONS_PER_SCALE = math.pi / math.sqrt(3)  # Of a logistic.
_LEAST_WEIGHT, _LEAST_SCALE = 1e-12, 1e-3


class Mixture(NamedTuple):
    """K logistic components for each value, in the source's units. Each field is (K, *shape)."""

    weights: NDArray[Any]
    means: NDArray[Any]
    scales: NDArray[Any]

    def mean(self) -> NDArray[Any]:
        """NaN where it has none."""
        with np.errstate(all="ignore"):
            mean = (self.weights * self.means).sum(0) / self.weights.sum(0)
        return np.where(np.isfinite(mean), mean, np.nan)

    def log2_width(self, places: NDArray[np.integer[Any]]) -> float:
        """Of the scale of one logistic that would cost as much, if the components lay apart."""
        weights, _, scales = self._at(places)
        with np.errstate(all="ignore"):
            return float(np.mean((weights * np.log2(scales / weights)).sum(0)))

    def beliefs(self, lattice: Lattice, places: Places) -> Beliefs:
        """About a rounded lattice's integers. They are proper whatever the model said."""
        weights, means, scales = self._at(places)
        step, divisor = grid.step_of(lattice)
        with np.errstate(all="ignore"):
            located = grid.coordinates(lattice, means)
            scales = scales * (divisor / step / 2**lattice.shift)
        limit = grid.INTEGER_LIMIT
        scales = np.where(np.isnan(located + scales), limit, scales).clip(_LEAST_SCALE, limit)
        return Beliefs(*np.array((weights, np.nan_to_num(located), scales), np.float32))

    def modes(self, course: Course, places: NDArray[np.integer[Any]]) -> MixedDensity:
        """Normals of the same variances, in the race's units. `places` index the whole chunk."""
        weights, means, scales = self._at(places)
        with np.errstate(all="ignore"):
            deviations = scales * (DEVIATIONS_PER_SCALE / course.pilot.unit)
            return MixedDensity.of(weights, course.to_units(means), deviations**2)

    def _at(self, places: NDArray[np.integer[Any]]) -> list[NDArray[np.float64]]:
        weights, means, scales = (
            np.ascontiguousarray(each.reshape(len(each), -1)[:, places], np.float64)
            for each in self
        )
        weights = np.nan_to_num(weights).clip(_LEAST_WEIGHT, 1)
        return [weights / weights.sum(0), means, scales]


class DensityModel(DecoderModel):
    """The codecs add the decoded neighbours, and heed it only as far as it has been right."""

    def expect(self, slot: Slot) -> Mixture:
        """Of the whole chunk, from its side arrays alone."""
        raise NotImplementedError

    def advise(self, slot: Slot) -> Advice:
        """The polar decoder, on one chunk."""
        return Blending(slot, self.expect(slot))
