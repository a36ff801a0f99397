"""Inverse-variance fusion of the received values with the model's, and the check on its error.

The noise is normal with a known variance, and a value's density rests only on earlier stages. So
Stein's lemma gives an unbiased estimate of the squared error, however wrong the model is. All is in
units; where there is an RMSE to meet, it is one unit.
"""

import math
from typing import NamedTuple

import numpy as np

from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import LEAST_NOISE, MOST_NOISE, Course
from sidecode_server.race.density import Density

REFINING_NOISE = 0.625
_STANDARD_ERRORS = 4
_PLANNED_STANDARD_ERRORS = 5.5  # Aiming lower than the check saves most refinements.
_TRUSTED_DEVIATIONS = 3.5  # A value further from the model than this is pulled no harder.
_CHANCE_OCTAVES = 0.2
_ROUNDING_ALLOWANCE = 1.03
_LEAST_CALIBRATED = 256
_SAMPLE = 16384


class Estimate(NamedTuple):
    """Fused values; an estimate of each one's squared error; and that estimate's own variance."""

    values: Floats
    errors: Floats
    doubts: Floats

    def meets_target(self) -> bool:
        ceiling = _ceiling(self.errors.sum(), self.doubts.sum(), _STANDARD_ERRORS)
        return bool(ceiling <= len(self.values))


class Fusion:
    def __init__(self, course: Course) -> None:
        count = len(course.values)
        self._course = course
        self._prior = Density(np.zeros(count), np.full(count, np.inf))  # The pilot has no model.
        self._factor = 1.0  # By which the model's variances were off in the last stage.

    def calibrated(self, density: Density) -> Density:
        return density.widened(self._factor)

    def learn(self, positions: Integers, density: Density) -> None:
        """After a stage has come. One factor fitted to many values barely biases the estimate."""
        octaves = 0.0
        if len(positions) >= _LEAST_CALIBRATED:
            thin = slice(None, None, len(positions) // _SAMPLE + 1)
            misses = self._course.values[positions[thin]] - density.means[thin]
            noise, variances = 1 / self._course.precisions[positions[thin]], density.variances[thin]
            for step in (2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32):
                tried = np.array([octaves, octaves - step, octaves + step])
                misfits = [_misfit(misses, 2**each * variances + noise) for each in tried]
                octaves = tried[np.argmin(misfits)]
        self._prior.means[positions] = density.means
        self._prior.variances[positions] = density.variances * 2**octaves
        # A small factor is the fit's sampling error, which the next fit will not share.
        self._factor = 2 ** math.copysign(max(abs(octaves) - _CHANCE_OCTAVES, 0), octaves)

    def estimate(self, positions: Integers) -> Estimate:
        """The errors are those of the values once they are rounded to the dtype."""
        course = self._course
        values, noise = course.values[positions], 1 / course.precisions[positions]
        misses, variances = values - self._prior.means[positions], self._prior.variances[positions]
        limit = _TRUSTED_DEVIATIONS * np.sqrt(variances + noise)
        trust = noise / (variances + noise)
        pull, slope = trust * np.clip(misses, -limit, limit), trust * (np.abs(misses) < limit)
        fused = values - pull
        # Where the dtype's range clips a value, that only brings it nearer to the source.
        rounding = np.minimum((course.to_units(course.to_dtype(fused)) - fused) ** 2, noise)
        errors = noise * (1 - 2 * slope) + pull**2 + rounding
        doubts = noise * (noise * (2 - 8 * slope + 4 * slope**2) + 4 * pull**2)
        return Estimate(fused, errors, doubts)

    def noise_for(self, density: Density) -> float:
        """The most noise that should meet the target if all the values to come are like these."""
        count = len(self._course.values)
        known = self.estimate(np.flatnonzero(self._course.precisions))
        spent, doubt, to_come = known.errors.sum(), known.doubts.sum(), count - len(known.values)
        variances = density.variances[:: len(density.variances) // _SAMPLE + 1]
        low, high = LEAST_NOISE, MOST_NOISE
        for _ in range(12):
            noise = math.sqrt(low * high)
            trust = noise**2 / (variances + noise**2)
            error = spent + to_come * noise**2 * np.mean(1 - trust)
            more_doubt = to_come * noise**4 * np.mean(2 - 4 * trust + 4 * trust**2)
            fits = _ceiling(error, doubt + more_doubt, _PLANNED_STANDARD_ERRORS) <= count
            low, high = (noise, high) if fits else (low, noise)
        return low

    def refine(self, estimate: Estimate) -> tuple[Integers, Density]:
        """The first positions, as many as must be raced again, and their density until then.

        The model has proved too sure of itself, so it has no more say in these values. Their
        error is then that of their noise alone, known beforehand, so one refinement is enough.
        """
        count, precisions = len(estimate.values), self._course.precisions
        noise = _ROUNDING_ALLOWANCE / (precisions + REFINING_NOISE**-2)
        error = estimate.errors.sum() + np.cumsum(noise - estimate.errors)
        doubt = estimate.doubts.sum() + np.cumsum(2 * noise**2 - estimate.doubts)
        run = np.arange(1 + np.argmax(_ceiling(error, doubt, _STANDARD_ERRORS) <= count))
        variances = 1 / (1 / self._prior.variances[run] + precisions[run])
        self._prior.variances[run] = np.inf
        return run, Density(estimate.values[run], variances)


def _ceiling(error: Floats | float, doubt: Floats | float, standard_errors: float) -> Floats:
    return np.asarray(error + standard_errors * np.sqrt(np.maximum(doubt, 0)))


def _misfit(misses: Floats, variances: Floats) -> float:
    """The negative log-likelihood of a normal with its tails cut, so that outliers have no say."""
    return float(np.sum(np.minimum(misses**2 / variances, 25) + np.log(variances)))
