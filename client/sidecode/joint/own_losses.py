"""Losses that are given as a function, whose centroids have no closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sidecode.joint.losses import normalised, positive
from sidecode_core.errors import InputError
from sidecode_core.joint.network import Floats

Function = Callable[[Floats, Floats], ArrayLike]

_TRIED_MEMBERS = 16
_DESCENTS = 25
_NUDGE = 1e-5


@dataclass(frozen=True)
class Loss:
    """A user's own distortion, or posterior expected loss.

    `function(values, entries)` takes arrays that broadcast, and reduces their last axis. Values
    are rows, or the predictor's outputs. `centroid(values)` gives the best entry for one cell's
    values. Without it, that is the best of their mean, their median and a few of them.
    """

    function: Function
    centroid: Callable[[Floats], ArrayLike] | None = None

    def __call__(self, values: Floats, entries: Floats) -> Floats:
        shape = np.broadcast_shapes(values.shape[:-1], entries.shape[:-1])
        losses = np.asarray(self.function(values, entries), np.float64)
        if losses.shape != shape:
            raise InputError(
                f"given shapes {values.shape} and {entries.shape}, the loss or distortion gave"
                f" {losses.shape}, not {shape}: it must broadcast, and reduce the last axis"
            )
        if not np.isfinite(losses).all():
            raise InputError("the loss or distortion gave NaN or infinity: it must be bounded")
        return losses

    def candidates(self, values: Floats) -> Floats:
        """Entries that may suit a cell, as rows."""
        if self.centroid is not None:
            entry = np.asarray(self.centroid(values), np.float64).reshape(1, -1)
            if entry.size != values.shape[1]:
                raise InputError(
                    f"given shape {values.shape}, the centroid gave {entry.size} numbers, not"
                    f" {values.shape[1]}: it must reduce the first axis"
                )
            return entry
        members = values[:: -(-len(values) // _TRIED_MEMBERS)]
        return np.vstack([values.mean(axis=0), np.median(values, axis=0), members])


@dataclass(frozen=True)
class Divergence:
    phi: Callable[[Floats], ArrayLike]

    def __call__(self, posteriors: Floats, predictions: Floats) -> Floats:
        return np.asarray(self._terms(posteriors, predictions).sum(axis=-1))

    def centroid(self, posteriors: Floats) -> Floats:
        """Exponentiated gradient descent from the mean. The problem is convex."""
        best, pace = normalised(positive(posteriors).mean(axis=0)), 1.0
        least = self(posteriors, best).mean()
        for _ in range(_DESCENTS):
            above, below = (self._terms(posteriors, best * (1 + by)) for by in (_NUDGE, -_NUDGE))
            slopes = (above - below).mean(axis=0) / (2 * _NUDGE * best)
            tried = normalised(best * np.exp(np.clip(pace * (best @ slopes - slopes), -2, 2)))
            if (loss := self(posteriors, tried).mean()) < least:
                best, least, pace = tried, loss, 1.5 * pace
            else:
                pace /= 4
        return best

    def _terms(self, posteriors: Floats, predictions: Floats) -> Floats:
        posteriors = positive(posteriors)
        return posteriors * np.asarray(self.phi(positive(predictions) / posteriors), np.float64)


def phi_divergence(phi: Callable[[Floats], ArrayLike]) -> Loss:
    """Σ posterior × φ(prediction / posterior), for a convex φ that acts on each number."""
    divergence = Divergence(phi)
    return Loss(divergence, divergence.centroid)
