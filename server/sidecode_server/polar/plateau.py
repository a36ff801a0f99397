"""A value that much of a chunk holds exactly: no rain, a saturated sensor, a silent channel.

No smooth mixture has such a spike. So the chance of the plateau is a logistic regression of its
own, and the rest of the model learns only from the values that are off it.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_server.polar.passes import Pass, Prediction
from sidecode_server.polar.taps import Floats

_LEAST_SHARE, _LEAST_COUNT = 1 / 8, 16
_LEAST_HEIGHT = 4  # Over the integers on either side.
_SEARCHED = 2048
_REMEMBERED = 8000
_NEWTON_STEPS = 7
_MOST_LOGIT = 11
_SPIKE_SCALE = 0.03


class Plateau:
    LESSON = 4000  # About the most values of a step that it is worth showing.

    def __init__(self, level: float) -> None:
        self.level = level
        self._weights: Floats  # Once it has learnt.
        self._examples: list[Floats] = []  # Columns of features, and last a 1 if on the plateau.

    @classmethod
    def among(cls, values: Floats) -> Self | None:
        few = values[:: values.size // _SEARCHED | 1]
        levels, counts = np.unique(few, return_counts=True)
        if (count := counts.max(initial=0)) < max(_LEAST_SHARE * few.size, _LEAST_COUNT):
            return None
        level = levels[counts.argmax()]
        beside = counts[np.abs(levels - level) == 1].max(initial=0)
        return cls(float(level)) if count > _LEAST_HEIGHT * (beside + 2) else None

    def features(self, each: Pass, prediction: Prediction, inputs: Floats) -> Floats:
        """(features, places): the network's `inputs`, and how near things are to the plateau."""
        means, scales, *_, around = prediction
        ring = len(each.stencil.ring)
        heights = around.residuals[:ring] + around.guides[:ring] - np.float32(self.level)
        share = each.stencil.ring_mean((np.abs(heights) < 0.5).astype(np.float32))
        height = means - np.float32(self.level)
        signed = np.arcsinh((height, height / (scales + 0.3), around.guide - self.level))
        return np.vstack(
            (inputs, signed, np.abs(signed), 3 * share, share == 0, share == 1), dtype=np.float32
        )

    def predict(self, features: Floats, out: Floats) -> None:
        """Write the spike as the last component of the mixtures, and make room for its weight."""
        chances = _chances(self._weights, features)
        out[0, :-1] *= 1 - chances
        out[0, -1], out[1, -1], out[2, -1] = chances, self.level, _SPIKE_SCALE

    def show(self, features: Floats, values: Floats) -> None:
        self._examples.append(np.vstack((features, values == self.level)))

    def learn(self) -> None:
        """From the latest of what it has been shown."""
        latest = np.hstack(self._examples)[:, -_REMEMBERED:]
        self._examples = [latest]
        features, on = latest[:-1].astype(np.float64), latest[-1]
        weights = np.zeros(len(features))
        for _ in range(_NEWTON_STEPS):
            chances = _chances(weights, features)
            curvature = features * (chances * (1 - chances)) @ features.T + np.eye(weights.size)
            weights += np.linalg.solve(curvature, features @ (on - chances) - weights)
        self._weights = weights.astype(np.float32)


def _chances(weights: NDArray[Any], features: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-(weights @ features).clip(-_MOST_LOGIT, _MOST_LOGIT))))
