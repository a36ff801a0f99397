"""A shaped chunk's error: how coarse each step may be, and what fusion makes of it.

A received point is y = x + n, where the noise n is independent of x and of the prediction m, and
has a known variance N. For any gain a that does not depend on n, the fused value y - a (y - m) has
the expected squared error N (1 - 2a) + a² (y - m)², all of which the server knows.
Everything here is in units of the target.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.shaped import SHAPED_MSE, STRETCHES
from sidecode_server.beliefs import Beliefs

Vector = NDArray[np.float64]

_STANDARD_ERRORS = 4
_TOLERANCE = 1.02**2
_AIM = 0.99  # Of the squared error plus its standard errors.
_LEAST_FUSED = 256  # A smaller step is too few to fit its gain on.
_MOST_NOISE_PER_ERROR = 6.0
_SAMPLES = 512
_NOISES = np.geomspace(STRETCHES[0] ** 2, STRETCHES[1] ** 2, 200) * SHAPED_MSE


class Fusion:
    def __init__(self, values: int) -> None:
        self._values, self._left = values, values
        self._noise = 0.0  # Sums over the values so far: of N,
        self._kept_noise = 0.0  # of N (1 - 2a),
        self._pulls = 0.0  # of a² (y - m)²,
        self._doubt = 0.0  # and of the variance of the estimate.
        self._variances: Vector = np.full(1, 1e6)  # Of x - m, in the last step that was fused.

    def stretch(self) -> float:
        """The next step's grid, for an even share of the error that is left to spend."""
        spent = self._kept_noise + self._pulls
        fused = max(self._values - self._left, 1)
        doubt = max(self._doubt / fused, 2.0) * self._values
        budget = _AIM * self._values - _STANDARD_ERRORS * math.sqrt(doubt) - spent
        share = min(max(budget / max(self._left, 1), 0.15), 1.2)
        errors = (self._variances[:, None] * _NOISES / (self._variances[:, None] + _NOISES)).mean(0)
        noise = min(float(np.interp(share, errors, _NOISES)), _MOST_NOISE_PER_ERROR * share)
        return float(np.float32(np.clip(math.sqrt(noise / SHAPED_MSE), *STRETCHES)))

    def fuse(self, points: Vector, stretch: float, beliefs: Beliefs | None) -> Vector:
        """`beliefs` are about the points over `stretch`. Without them, the points were rounded."""
        noise = stretch**2 * (SHAPED_MSE if beliefs else 1 / 12)
        gains, misses = np.zeros((2, points.size))
        if beliefs and points.size >= _LEAST_FUSED:
            means = (beliefs.weights * beliefs.means).sum(0, np.float64)
            spreads = (beliefs.means - means) ** 2 + math.pi**2 / 3 * beliefs.scales**2
            variances = stretch**2 * ((beliefs.weights * spreads).sum(0) + 1 / 12)
            misses = points - stretch * means
            gains = np.minimum(noise / variances, 1)
            # One factor on all the gains, the one that minimises the estimate.
            gains *= min(noise * gains.sum() / max(np.sum((gains * misses) ** 2), 1e-30), 2)
            gains = gains.clip(max=1)
            few = gains[:: points.size // _SAMPLES | 1]
            self._variances = noise * (1 / few.clip(1e-9, 0.95) - 1)
        self._left -= points.size
        self._noise += noise * points.size
        self._kept_noise += noise * float(np.sum(1 - 2 * gains))
        self._pulls += float(np.sum((gains * misses) ** 2))
        self._doubt += float(
            np.sum(2 * (noise * (1 - 2 * gains)) ** 2 + 4 * noise * (gains * misses) ** 2)
        )
        return points - gains * misses

    def checked_error(self, measured: float) -> float | None:
        """The fused RMSE, given that of the points as the sender measured it. None if too great."""
        correction = measured**2 * self._values / max(self._noise, 1e-30)
        squares = max(correction * self._kept_noise + self._pulls, 0)
        if not squares + _STANDARD_ERRORS * math.sqrt(self._doubt) <= _TOLERANCE * self._values:
            return None
        return math.sqrt(squares / max(self._values, 1))
