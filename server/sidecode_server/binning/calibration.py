"""How far the beliefs are off, as learned from the planes decoded so far.

The measure is a plane's excess: the logit of its true rate less that of the rate it was believed
to have. It is about 1.3 times the logarithm of the factor by which the scales were too small.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sidecode_core.binning.paths import Doubles

_CARRY = 0.55  # The share of a plane's excess that the plane above inherits.
_PACE_OF_MEAN, _PACE_OF_VARIANCE, _FADING = 0.3, 0.2, 0.3
_LEAST_VARIANCE = 0.03**2
_LOWEST_RATE, _HIGHEST_RATE = 1e-12, 0.999


class Guess(NamedTuple):
    mean: float
    variance: float


@dataclass(frozen=True)
class Outlook:
    """What the beliefs say of a plane of `size` bits."""

    size: int
    length: float  # The mean of its ideal length, in bits,
    variance: float  # and the variance.
    upsets: float  # How many bits will go against their ratio.

    @property
    def is_noise(self) -> bool:
        """Such a plane says nothing of those above it."""
        return self.length > 0.97 * self.size

    @cached_property
    def evenness(self) -> float:
        """0 if each bit is either certain or unknown, and near 3 if all are equally in doubt."""
        return self.variance / self.slope_at(self.length)

    def given(self, chance: float) -> "Outlook":
        """The outlook if all of the plane's length comes with an event of this chance."""
        return Outlook(
            self.size, self.length / chance, self.variance / chance, self.upsets / chance
        )

    def slope_at(self, length: float) -> float:
        """The bits that a unit of excess adds to this length."""
        rate = self._rate(length)
        return self.size * rate * (1 - rate)

    def length_at(self, excess: Doubles | float) -> Doubles:
        exponent = np.maximum(self._logit(self.length) + excess, -100)
        return np.asarray(self.size / (1 + np.exp(-exponent)))

    def excess_at(self, length: float) -> float:
        return self._logit(length) - self._logit(self.length)

    def _rate(self, length: float) -> float:
        return min(max(length / self.size, _LOWEST_RATE), _HIGHEST_RATE)

    def _logit(self, length: float) -> float:
        return -math.log(1 / self._rate(length) - 1)


class Calibration:
    """Predicts a plane's excess from that of the plane below, and from like planes before it."""

    def __init__(self, doubt: float = 1.0) -> None:
        # For the first plane that is not noise; then for dense, thin and near-empty ones.
        self._residuals = [Guess(0.0, (doubt * it) ** 2) for it in (0.35, 0.25, 0.3, 0.45)]
        self._outliers = self._values = 0.0

    def outlier_share(self, size: int) -> float:
        """What earlier steps showed, and a fraction of one outlier in any block of `size`."""
        return self._outliers / (self._values + 1) + 0.3 / (size + 300)

    def learn_outliers(self, outliers: int, values: int) -> None:
        self._outliers, self._values = self._outliers / 2 + outliers, self._values / 2 + values

    def predict(self, outlook: Outlook, below: Guess | None) -> Guess:
        residual = self._residuals[_kind(outlook, below)]
        mean, variance = below or (0.0, 0.0)
        carry = min(_CARRY + max(mean - 1, 0) / 3, 1)  # Gross errors reach further up.
        doubt = carry**2 * (variance + (mean / 4) ** 2)
        return Guess(residual.mean + carry * mean, residual.variance + doubt)

    def learn(self, outlook: Outlook, below: Guess | None, length: float) -> Guess:
        """Take in the ideal length of a decoded plane, and return its excess."""
        predicted, kind = self.predict(outlook, below), _kind(outlook, below)
        surprise = outlook.excess_at(length + 1) - predicted.mean
        slope = outlook.slope_at(max(length, outlook.length))
        luck = (outlook.evenness * slope + 10) / slope**2
        variance = max(predicted.variance, surprise**2 / 9 - luck)  # A shock outranks the prior.
        gain = variance / (variance + luck)
        old, lesson = self._residuals[kind], min(max(gain * surprise, -1), 1.5)
        self._residuals[kind] = Guess(
            old.mean + _PACE_OF_MEAN * (lesson - _FADING * gain * old.mean),
            max(
                old.variance + _PACE_OF_VARIANCE * (lesson**2 - gain * old.variance),
                _LEAST_VARIANCE,
            ),
        )
        return Guess(predicted.mean + gain * surprise, variance * (1 - gain))


def _kind(outlook: Outlook, below: Guess | None) -> int:
    rate = outlook.length / outlook.size
    return 0 if below is None else 1 + (rate < 0.1) + (rate < 0.01)
