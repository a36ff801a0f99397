"""What the network is shown of each place, in units of the scale that the linear model expects."""

import math

import numpy as np

from sidecode_core.jit import loose_kernel
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.formulas import FLOOR, PULL, brief_inputs
from sidecode_server.polar.passes import Pass, Prediction
from sidecode_server.polar.predictors import Predictors
from sidecode_server.polar.taps import Floats, Places

BRIEF_INPUTS, INPUTS = 4, 40


def brief(prediction: Prediction) -> Floats:
    """(inputs, places)."""
    return _brief(prediction.scales, prediction.activity, prediction.guide_details)


@loose_kernel
def _brief(scales: Floats, activity: Floats, details: Floats) -> Floats:
    inputs = np.ones((BRIEF_INPUTS, scales.size), np.float32)
    for at in range(scales.size):
        found = brief_inputs(scales[at], activity[at], details[at])
        inputs[1, at], inputs[2, at], inputs[3, at] = found
    return inputs


class Survey:
    """The whole neighbourhood, and what the chunk as a whole has shown so far."""

    def __init__(self, fields: Fields, predictors: Predictors) -> None:
        self._fields = fields
        self._side_gaps = predictors.side_gaps.ravel() * np.float32(3 / max(predictors.sides, 1))
        self._habits = np.zeros((2, *fields.shape), np.float32)
        self._low, self._high = math.inf, -math.inf

    def update(self, values: Floats) -> None:
        """Note the range, and which lines and slices of the chunk are the surprising ones."""
        self._low = float(values.min(initial=self._low))
        self._high = float(values.max(initial=self._high))
        surprises = self._fields.all[Field.SURPRISE].clip(0)
        decoded, axes = np.sign(surprises), range(surprises.ndim)
        long_axes = [axis for axis in axes if surprises.shape[axis] > 8]
        self._habits[:] = 0
        for axis in long_axes if len(long_axes) > 1 else ():
            across = tuple(other for other in axes if other != axis)
            for habit, over in zip(self._habits, (axis, across), strict=True):
                total, count = surprises.sum(over, keepdims=True), decoded.sum(over, keepdims=True)
                habit += np.log((total + 2) / (count + 2))

    def inputs(self, each: Pass, places: Places, prediction: Prediction) -> Floats:
        """(inputs, places)."""
        means, scales, *_ = prediction
        sizes, rivals = _compare(each, prediction)
        low, high = (self._low, self._high) if self._low <= self._high else (0, 0)
        layout = each.layout
        if layout.is_band:  # The dead zone is what matters of the level here.
            level, edges = means.clip(-1.5, 1.5), np.zeros((2, means.size), np.float32)
        else:
            level = (4 * (means - low) / (high - low + 1) - 2).clip(-3, 3)
            edges = np.stack((high - means, low - means)) * np.float32(0.3)
        high_pass = [start > 0 and layout.is_band for start in layout.coset.starts]
        flags = (
            layout.is_band,
            high_pass[0],
            high_pass[-1],
            np.mean(high_pass),
            math.log2(math.prod(layout.region.strides)) / 4,
        )
        differences = np.vstack((rivals, edges)) / scales
        return np.vstack(
            (
                brief(prediction),
                np.broadcast_to(np.array(flags)[:, None], (len(flags), means.size)),
                level,
                np.abs(level),
                self._side_gaps[places],
                self._habits.reshape(2, -1)[:, places],
                np.log(_activities(each, prediction) + 2 * FLOOR),
                np.log((sizes + FLOOR) / (scales + FLOOR)) / 2,
                np.copysign(np.log1p(np.abs(differences)), differences),
            ),
            dtype=np.float32,
        )


def _activities(each: Pass, prediction: Prediction) -> Floats:
    around = prediction.around
    nearest = around.surprises[: each.stencil.nearest]
    groups = (nearest, around.surprises, around.link_surprises)
    means = [(rows.clip(0).sum(0) + PULL) / ((rows > 0).sum(0) + PULL) for rows in groups]
    return np.stack((*means, nearest.max(0, initial=0)), dtype=np.float32)


def _compare(each: Pass, prediction: Prediction) -> tuple[Floats, Floats]:
    """How rough the neighbourhood is in several ways, and other predictions less the linear one."""
    stencil, around = each.stencil, prediction.around
    closeness = stencil.closeness / max(stencil.closeness.sum(), 1)
    weights = each.weights[: len(around.residuals)]
    # From here on, everything is a detail: a value less the mean of its ring.
    guide_level, residual_level = (
        stencil.ring_mean(around.guides),
        stencil.ring_mean(around.residuals),
    )
    guides, residuals = around.guides - guide_level, around.residuals - residual_level
    values, guide = guides + residuals, around.guide - guide_level
    predicted = prediction.means - guide_level - residual_level
    guide_miss = guide - weights @ guides

    # The guide and each side array, each with the gain that fits the close neighbours best.
    sides = around.sides - stencil.ring_mean(around.sides[:, 1:])[:, None]
    close = sides.shape[1] - 1
    others = np.concatenate((np.vstack((guide, guides[:close]))[None], sides))
    weighted = others[:, 1:] * (around.surprises[:close] > 0) * closeness[:close, None]
    gains = ((weighted * values[:close]).sum(1) + FLOOR) / (
        (weighted * others[:, 1:]).sum(1) + 2 * FLOOR
    )
    local, plain = gains.clip(-4, 4) * others[:, 0], others[:, 0]

    nearest = values[: stencil.nearest] if stencil.nearest else predicted[None]
    first_side = min(len(sides), 1)
    sizes = (
        *(closeness @ np.abs(rows) for rows in (values, guides, residuals)),
        np.abs(around.guides_ahead - around.guide).sum(0) / max(len(around.guides_ahead), 1),
        *np.abs((guide_miss, predicted, predicted - guide)),
        plain.std(0),
    )
    rivals = np.stack(
        (
            np.zeros_like(predicted),
            weights @ values,
            nearest.max(0),
            nearest.min(0),
            *plain[[0, first_side, -1]],
            *local[[0, first_side, -1]],
        )
    )
    return np.stack(sizes), np.vstack(
        (rivals - predicted, guide_miss, around.link_misses[:1].sum(0))
    )
