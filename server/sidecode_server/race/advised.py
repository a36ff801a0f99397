"""A density model in the race: its modes beside the linear model's, by how well each has done."""

import numpy as np

from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import Course
from sidecode_server.models.blending import NEGLIGIBLE, fitted_share
from sidecode_server.models.density import Mixture
from sidecode_server.race.density import Density, MixedDensity, Modes
from sidecode_server.race.linear import LinearModel


class AdvisedModel:
    """The mixture's mean is one more side array of the linear model, which adds the neighbours."""

    def __init__(
        self, course: Course, sides: list[Floats], mixture: Mixture, places: Integers
    ) -> None:
        """`places` has each position's place in the chunk."""
        self._course, self._mixture, self._places = course, mixture, places
        mean = mixture.mean().ravel()[places].astype(np.float64)
        self._linear = LinearModel(course, [mean, *sides])
        self._last: tuple[Integers, Density] | None = None

    def predict(self, positions: Integers) -> Density:
        share = self._share()
        linear = self._linear.predict(positions).within(self._course.reach)
        self._last = positions, linear
        if share < NEGLIGIBLE:
            return linear
        own = self._modes(positions)
        if share > 1 - NEGLIGIBLE:
            return MixedDensity.of(*own)
        return MixedDensity.of(
            np.vstack((np.full(len(positions), 1 - share), share * own.weights)),
            np.vstack((linear.means, own.means)),
            np.vstack((linear.variances, own.variances)),
        )

    def _share(self) -> float:
        """By the last stage. The pilot had no linear model, so there one normal stands in."""
        course = self._course
        positions, linear = self._last or (course.stages[0], None)
        if not len(positions):
            return 0.5
        values, noise = course.values[positions], 1 / course.precisions[positions]
        linear = linear or Density(values.mean(keepdims=True), values.var(keepdims=True))
        rivals = Modes(np.ones((1, 1)), linear.means, linear.variances), self._modes(positions)
        noisy = (each._replace(variances=each.variances + noise) for each in rivals)
        return fitted_share(*(each.log_density(values) for each in noisy))

    def _modes(self, positions: Integers) -> Modes:
        density = self._mixture.modes(self._course, self._places[positions])
        return density.within(self._course.reach).modes
