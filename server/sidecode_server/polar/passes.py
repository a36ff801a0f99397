"""A pass: places that lie alike among what is decoded, and the linear model that they share."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import loose_kernel
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.formulas import FLOOR, activity_and_scale, surprise_terms
from sidecode_server.polar.regression import Regression, Vector
from sidecode_server.polar.schedule import Layout
from sidecode_server.polar.stencil import Neighbourhood, stencil_of
from sidecode_server.polar.taps import Floats, Places

_INHERITED_SAMPLES = 300
_SCALE_SAMPLES = 600
_LEAST_SCALE = 0.01
_MOST_COARSER = 8
_BAND_GROWTH = 0.6  # A band's scale follows the guide's own to about this power.
_TRIED_LOG_FACTORS = np.linspace(-2, 2, 13, dtype=np.float32)


class Prediction(NamedTuple):
    means: Floats
    scales: Floats
    activity: Floats  # How surprising the neighbours were; 1 is usual.
    guide_details: Floats  # The guide, less its mean over the ring.
    around: Neighbourhood


class Pass:
    def __init__(self, fields: Fields, layout: Layout, sides: int, effort: Effort) -> None:
        places = layout.coset.places(fields.shape)
        self.layout = layout
        self.stencil = stencil_of(fields, layout, places, sides, effort)
        self._fields = fields
        self._default, self._features, spreads, groups = self.stencil.features
        self._fit = Regression(spreads, groups)
        # Of each tap: its weight, its closeness as a surprise, and its part in the guide's detail.
        self.factors = np.stack((self._default, *self.stencil.summaries), dtype=np.float32)
        self.scale = 1.0  # Of a logistic that fits its misses, where the activity is usual.
        self._count, self._enough = 0, min(effort.enough, 0.4 * places.size)
        self._cell = math.prod(layout.region.strides)

        starts = (
            layout.coset.starts
            if layout.is_band
            else np.subtract(layout.coset.starts, layout.region.starts)
        )
        self.kind = (tuple(np.sign(starts).tolist()), self.stencil.shape_key)
        details = self.predict(places[:: places.size // 500 | 1].copy()).guide_details
        self._guide_size = float(np.abs(details).mean() + FLOOR)

    def follow(self, previous: "Pass", parent: "Pass | None") -> None:
        """Start from the pass before, and from the last one of its kind if that is near enough."""
        if parent and (self.layout.is_band or parent._cell <= _MOST_COARSER * self._cell):
            self._fit = parent._fit.successor(_INHERITED_SAMPLES)
            self.factors[0] = parent.weights
        self.scale = previous.scale
        if self.layout.is_band:
            like = parent or previous
            self.scale = like.scale * (self._guide_size / like._guide_size) ** _BAND_GROWTH

    def predict(self, places: Places) -> Prediction:
        taps = self._fields.gather(self.stencil.taps, places)
        means, scales, activity, details = _summarise(taps, self.factors, np.float32(self.scale))
        return Prediction(means, scales, activity, details, self.stencil.split(taps))

    @property
    def weights(self) -> Floats:
        return self.factors[0, :]

    @property
    def has_learnt(self) -> bool:
        """Whether more values would teach it little, or come too late to matter."""
        return self._count >= self._enough

    def learn(self, places: Places, values: Floats, deviations: Vector, width: float) -> None:
        """Each value stands for an interval of this width."""
        taps = self._fields.gather(self.stencil.taps, places).astype(np.float64)
        self._fit.add(self._features @ taps, values - self._default @ taps, deviations)
        self.factors[0] = self._default + self._fit.weights @ self._features

        few = slice(None, None, places.size // _SCALE_SAMPLES | 1)
        means, scales, *_ = self.predict(places[few].copy())
        self._count += places.size
        factor = _likeliest_factor(np.abs(values[few] - means) / width, scales / width)
        self.scale = max(self.scale * factor ** (places.size / self._count), _LEAST_SCALE)


@loose_kernel
def _summarise(taps: Floats, factors: Floats, usual_scale: np.float32) -> Floats:
    """The arrays of a `Prediction`, as rows."""
    rows = np.zeros((4, taps.shape[1]), np.float32)
    means, decoded, surprises, details = rows[0], rows[1], rows[2], rows[3]
    for tap, values in enumerate(taps):
        weight, closeness, share = factors[0, tap], factors[1, tap], factors[2, tap]
        if closeness:
            for at in range(values.size):
                surprise, count = surprise_terms(values[at], closeness)
                surprises[at], decoded[at] = surprises[at] + surprise, decoded[at] + count
        else:
            for at in range(values.size):
                means[at] += weight * values[at]
                details[at] += share * values[at]
    for at in range(means.size):
        surprises[at], decoded[at] = activity_and_scale(surprises[at], decoded[at], usual_scale)
    return rows


def _likeliest_factor(misses: NDArray[np.floating], scales: NDArray[np.floating]) -> float:
    """By what to multiply the scales, for unit intervals under Student's t with 4 degrees."""

    def tail(distances: Floats) -> Floats:
        sines = distances / np.sqrt(distances**2 + 4)
        return np.asarray((1 - sines) ** 2 * (2 + sines) / 4, np.float32)

    # Rounding hides small scales, but not large ones: those are found by their median.
    start = max(float(np.log(np.median((misses - 0.5).clip(1e-3) / scales))) - 1, 0)
    tried = _TRIED_LOG_FACTORS + np.float32(start)
    precisions = 1 / (scales * np.exp(tried)[:, None])
    masses = tail((misses - 0.5) * precisions) - tail((misses + 0.5) * precisions)
    costs = _TRIED_LOG_FACTORS**2 - np.log(masses.clip(1e-7)).sum(1)
    best = int(np.clip(costs.argmin(), 1, tried.size - 2))
    before, at, after = costs[best - 1 : best + 2]
    vertex = np.clip((before - after) / max(2 * (before + after - 2 * at), 1e-9), -1, 1)
    return float(np.exp(tried[best] + vertex * (tried[1] - tried[0])))
