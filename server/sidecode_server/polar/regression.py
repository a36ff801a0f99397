"""Least squares that learns how far to trust each group of its features."""

import copy

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Vector = NDArray[np.float64]

_EVIDENCE_UPDATES = 2
_PRIOR_SAMPLES = 3  # Of unit noise, so that a few values fitted exactly do not look noiseless.


class Regression:
    """Bayesian ridge regression about zero, with MacKay's evidence updates of its priors."""

    def __init__(self, spreads: Vector, groups: NDArray[np.int64]) -> None:
        """A weight's prior deviation is its spread, times a factor that its group learns."""
        self.weights: Vector = np.zeros(spreads.size)
        self._spreads = spreads
        self._groups = groups
        self._trust: Vector = np.ones(groups.max(initial=0) + 1)
        # Of the weighted features, with the target as the last row and column.
        self._moments = np.zeros((spreads.size + 1, spreads.size + 1))
        self._count = 0.0

    def successor(self, worth: float) -> "Regression":
        """For a like problem, where the data so far counts as at most `worth` samples."""
        share = min(1.0, worth / max(self._count, 1))
        successor = copy.copy(self)
        successor._moments, successor._count = share * self._moments, share * self._count
        return successor

    def add(self, features: Vector, targets: NDArray[np.floating], deviations: Vector) -> None:
        """`features` is (features, samples). Each target errs by about its deviation."""
        if not self.weights.size:
            return
        rows = np.vstack((features, targets)) / deviations
        self._moments += rows @ rows.T
        self._count += targets.size
        gram, cross = self._moments[:-1, :-1], self._moments[-1, :-1]
        noise = self._noise(0)
        for _ in range(_EVIDENCE_UPDATES):
            # In units of the prior, the matrix is the identity plus a Gram matrix.
            spreads = self._spreads * np.sqrt(self._trust[self._groups] / noise)
            factor, failed = lapack.dpotrf(np.outer(spreads, spreads) * gram + np.eye(spreads.size))
            if failed:  # The features are so large that rounding has swallowed the identity.
                return
            self.weights = spreads * lapack.dpotrs(factor, spreads * cross)[0]
            determined = 1 - np.diag(lapack.dpotri(factor)[0])
            energy = np.bincount(self._groups, (self.weights / self._spreads) ** 2)
            self._trust = (energy + 1) / (np.bincount(self._groups, determined.clip(0)) + 1)
            noise = self._noise(determined.sum())

    def _noise(self, fitted: float) -> float:
        extended = np.append(self.weights, -1)
        misfit = max(float(extended @ self._moments @ extended), 0)
        return (misfit + _PRIOR_SAMPLES) / (max(self._count - fitted, 0) + _PRIOR_SAMPLES)
