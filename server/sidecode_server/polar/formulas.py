"""The model's arithmetic for one place, which the CPU's loops and the GPU's threads share."""

import numpy as np

from sidecode_core.jit import scalar
from sidecode_server.binning.elementary import exp, log

f32 = np.float32

FLOOR = f32(0.05)  # Lattice units under which sizes all look the same.
PULL = f32(0.3)  # The weight of one more neighbour, whose surprise is the usual.
MOST_LOG_SCALE, MOST_LOG_WEIGHT = 7.0, 15.0


@scalar
def clipped(value: f32, most: float) -> f32:
    return max(min(value, f32(most)), f32(-most))


@scalar
def surprise_terms(surprise: f32, closeness: f32) -> tuple[f32, f32]:
    """What a neighbour adds above and below the line of a mean. Nothing, unless it is decoded."""
    return closeness * max(surprise, f32(0)), closeness * f32(surprise > 0)


@scalar
def activity_and_scale(surprise: f32, decoded: f32, usual_scale: f32) -> tuple[f32, f32]:
    """From the sums of `surprise_terms`."""
    activity = (surprise + PULL) / (decoded + PULL)
    return activity, usual_scale * (f32(0.75) * activity + f32(0.25)) + f32(0.01)


@scalar
def brief_inputs(scale: f32, activity: f32, guide_detail: f32) -> tuple[f32, f32, f32]:
    """The network's first inputs, after the constant."""
    contrast = (abs(guide_detail) + FLOOR) / (scale + FLOOR)
    return f32(0.5) * log(scale), log(activity + FLOOR), f32(0.5) * log(contrast)


@scalar
def component(outputs: tuple[f32, f32, f32], mean: f32, scale: f32) -> tuple[f32, f32, f32]:
    """The weight, not yet normalised, the mean and the scale that the network's outputs give."""
    log_weight, shift, log_growth = outputs
    weight = exp(clipped(log_weight, MOST_LOG_WEIGHT))
    return weight, mean + scale * shift, scale * exp(clipped(log_growth, MOST_LOG_SCALE))
