"""A logistic for each place of one step, with a mean and a scale that learn from frame to frame."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

_MOST_EXAMPLES = 4096  # From one frame.
_MEMORY = 12_000  # Examples, or at least a few frames.
_MOST_FADING = 0.25
_YOUTH = 2  # Frames. The first has no past, so the misses of both say nothing of later ones.
_RIDGE, _SCALE_RIDGE = 1e-9, 30.0
_LEAST_MISS, _LEAST_SCALE = 0.05, 0.02
_PACE_OF_PLACES, _PACE_OF_FRAMES = 0.1, 0.6


class Clues(NamedTuple):
    """[clue, row, place in the row]."""

    base: Doubles  # One that the mean starts from; it has no first axis.
    of_mean: Doubles
    of_scale: Doubles  # The scale's logarithm is linear in these.


class Fit:
    def __init__(self, clues: Clues) -> None:
        means, scales = len(clues.of_mean), len(clues.of_scale) + 3
        self.frames = 0
        self._moments = np.zeros((means, means + 1))  # The last column is with the target.
        self._weights: Doubles = np.zeros(means)
        self._lately = 1.0  # The size of a miss in the last few frames,
        self._shares = np.ones(clues.base.shape[1:])  # and the usual factor on that at each place.
        self._information = np.zeros((scales, scales))
        self._scale_weights = np.array([-0.4, 0.8, 1, *[0] * len(clues.of_scale)])

    def predict(self, clues: Clues) -> tuple[Doubles, Doubles]:
        """The means and the scales."""
        means = clues.base + np.tensordot(self._weights, clues.of_mean, 1)
        logs = np.tensordot(self._scale_weights, self._of_scale(clues), 1)
        return means, np.exp(logs.clip(math.log(_LEAST_SCALE), 20))

    def learn(self, clues: Clues, values: Doubles, known: Mask) -> Doubles:
        """Returns the bits that each value would have cost before, and 0 where it is not known."""
        means, scales = self.predict(clues)
        bits, slopes = _cost(values - means, scales)
        if not known.any():
            return np.zeros_like(bits)
        chosen = np.flatnonzero(known)[:: np.count_nonzero(known) // _MOST_EXAMPLES | 1]
        kept = 1 - min(chosen.size / _MEMORY, _MOST_FADING)
        squares, is_young = (values - means) ** 2, self.frames < _YOUTH
        if is_young:
            trusts = np.full_like(means, 1 / (squares[known].mean() + 0.1))
        else:
            trusts = 1 / (3 * scales**2 + squares / 4 + 0.1)  # Surprises count for less.
            self._learn_scales(_rows(self._of_scale(clues), chosen), slopes.flat[chosen], kept)
        examples = _rows(np.concatenate([clues.of_mean, [values - clues.base]]), chosen)
        self._moments = kept * self._moments + examples[:-1] * trusts.flat[chosen] @ examples.T
        square = self._moments[:, :-1]
        ridge = np.diag(_RIDGE * square.diagonal() + 1e-12)
        self._weights = np.linalg.solve(square + ridge, self._moments[:, -1]).astype(np.float64)

        if is_young:
            means, _ = self.predict(clues)
        self._learn_misses(np.abs(values - means) + _LEAST_MISS, known, is_young)
        self.frames += 1
        return bits * known

    def _of_scale(self, clues: Clues) -> Doubles:
        own = np.broadcast_arrays(1, np.log(self._shares), math.log(self._lately), clues.base)
        return np.concatenate([own[:3], clues.of_scale])

    def _learn_scales(self, clues: Doubles, slopes: Doubles, kept: float) -> None:
        """One step of Fisher scoring."""
        gradients = clues * slopes.clip(max=4)
        self._information = kept * self._information + gradients @ gradients.T
        ridge = _SCALE_RIDGE * np.eye(len(clues))
        self._scale_weights += np.linalg.solve(self._information + ridge, gradients.sum(1))

    def _learn_misses(self, sizes: Doubles, known: Mask, is_young: bool) -> None:
        size = float((sizes / self._shares)[known].mean())
        self._lately *= (size / self._lately) ** (1 if is_young else _PACE_OF_FRAMES)
        counts = known.sum(0)
        shares = (sizes * known).sum(0) / np.maximum(counts, 1) / sizes[known].mean()
        self._shares += np.minimum(counts * _PACE_OF_PLACES, 0.5) * (shares - self._shares)


def _rows(clues: Doubles, chosen: NDArray[np.intp]) -> Doubles:
    return clues.reshape(len(clues), -1)[:, chosen]


def _cost(misses: Doubles, scales: Doubles) -> tuple[Doubles, Doubles]:
    """Each cell's bits, and the slope of its log likelihood in the scale's logarithm."""
    near = ((np.abs(misses) - 0.5) / scales).clip(max=12)  # Binning allows for outliers too.
    far = near + 1 / scales
    beyond_near, beyond_far = expit(-near), expit(-far)
    mass = np.maximum(beyond_near - beyond_far, 1e-30)
    slopes = near * beyond_near * (1 - beyond_near) - far * beyond_far * (1 - beyond_far)
    return -np.log2(mass), slopes / mass
