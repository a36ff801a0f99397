"""The guide: the side arrays, filtered to look as much like the source as they can."""

import math

import numpy as np

from sidecode_core.cosets import Coset
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.regression import Regression, Vector
from sidecode_server.polar.taps import Floats, Offsets, Places, Taps

_MOST_SAMPLES = 3000


class Guide:
    """It is fitted to details, not values: neighbours will explain the slow drifts in any case."""

    def __init__(self, fields: Fields, fit: Regression) -> None:
        self._fields = fields
        self._fit = fit
        self._offset = 0.0

    def successor(self, worth: float) -> "Guide":
        """For other places, where what this one has seen counts as `worth` samples."""
        guide = Guide(self._fields, self._fit.successor(worth))
        guide._offset = self._offset
        return guide

    def level(self, places: Places, values: Floats) -> None:
        """Learn from values too far apart to have details, and take on their mean."""
        predictors = self._fields.flat[Field.PREDICTORS :, places].astype(np.float64)
        features, targets = predictors - predictors.mean(1, keepdims=True), values - values.mean()
        misses = targets - self._fit.weights @ features
        for _ in range(2):
            fit = self._fit.successor(math.inf)
            fit.add(features, targets, np.full(values.size, misses.std() + 0.3))
            misses = targets - fit.weights @ features
        self._fit, self._offset = fit, float(np.mean(values - fit.weights @ predictors))

    def learn(self, places: Places, values: Floats, deviations: Vector, ring: Offsets) -> None:
        """A detail is a value less the mean of its `ring` of decoded neighbours, if it has one."""
        few = slice(None, None, places.size // _MOST_SAMPLES | 1)
        offsets = np.vstack((np.zeros(ring.shape[1], np.int64), ring))
        wanted = (
            Field.GUIDE,
            Field.RESIDUAL,
            *range(Field.PREDICTORS, Field.PREDICTORS + self._fields.count),
        )
        taps = Taps.of(*((field, offsets) for field in wanted))
        read = self._fields.gather(taps, places[few]).reshape(len(wanted), len(offsets), -1)
        means = read[:, 1:].sum(1, np.float64) / max(len(ring), 1)
        self._fit.add(read[2:, 0] - means[2:], values[few] - means[0] - means[1], deviations[few])

    def paint(self, region: Coset) -> None:
        """Write it over a region, whose decoded values stay what they are."""
        weights = self._fit.weights.astype(np.float32)
        self._fields.paint(region.places(self._fields.shape), weights, self._offset)
