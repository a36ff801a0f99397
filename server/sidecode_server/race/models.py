"""What the race asks of a model, and the models that a sender can name."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sidecode_core.errors import InputError
from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import Course
from sidecode_server.models.base import is_closed_form
from sidecode_server.models.density import DensityModel, Mixture
from sidecode_server.models.paired import PairedModel
from sidecode_server.race.advised import AdvisedModel
from sidecode_server.race.density import Density
from sidecode_server.race.linear import LinearModel
from sidecode_server.race.ratio import RatioModel
from sidecode_server.slot import Slot


class Model(Protocol):
    def predict(self, positions: Integers) -> Density:
        """Of the source at these rising positions, from the sides and the values so far."""


@dataclass
class GaussianModel:
    """The paper's closed form: a zero-mean source, and a side that is the source plus noise."""

    course: Course
    side: Floats
    source_variance: float
    side_variance: float

    def predict(self, positions: Integers) -> Density:
        side, unit = self.side[positions], self.course.pilot.unit
        shrink = 1 / (1 + self.side_variance / self.source_variance)
        variances = np.where(np.isnan(side), self.source_variance, shrink * self.side_variance)
        with np.errstate(over="ignore"):
            means = self.course.to_units(shrink * np.nan_to_num(side))
            return Density(means, variances / unit / unit)


@dataclass
class MixtureModel:
    """A mixture for each value of the chunk, which nothing that comes will change."""

    course: Course
    mixture: Mixture
    places: Integers

    def predict(self, positions: Integers) -> Density:
        return self.mixture.modes(self.course, self.places[positions])


def make_model(slot: Slot, course: Course) -> Model:
    places = np.arange(slot.present) if slot.gaps is None else np.flatnonzero(~slot.gaps)
    sides = [side.ravel()[places].astype(np.float64) for side in slot.sides]
    if isinstance(slot.model, PairedModel):
        density = slot.model.density(slot)
        # A ratio tells most of whole candidates. Of single values, it gives only the moments.
        if (course.settings.candidates or not density) and (scorer := slot.model.scorer(slot)):
            return RatioModel(course, scorer, places, slot.shape[0])
        if density:
            return MixtureModel(course, density.expect(np.full(slot.shape, np.nan)), places)
    if isinstance(slot.model, DensityModel):
        return AdvisedModel(course, sides, slot.model.expect(slot), places)
    if is_closed_form(name := slot.header.message.model):
        return _gaussian(name.partition(":")[2], course, sides)
    return LinearModel(course, sides)


def _gaussian(parameters: str, course: Course, sides: list[Floats]) -> Model:
    """`sides` are indexed by position, with NaN in their gaps."""
    try:
        source_variance, side_variance = map(float, parameters.split(","))
    except ValueError:
        source_variance = side_variance = math.nan
    if not (0 < source_variance < math.inf and 0 < side_variance < math.inf):
        raise InputError("write the model as gaussian:SOURCE_VARIANCE,SIDE_VARIANCE, both positive")
    if len(sides) != 1:
        raise InputError(f"the gaussian model needs one side array, not {len(sides)}")
    return GaussianModel(course, sides[0], source_variance, side_variance)
