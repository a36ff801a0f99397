"""The model's work on every value, a thread for each: its mixture, and later its hindsight.

`mixtures` is (values; weights, means and scales; components), in widths.
"""

import math

import numpy as np
from numba import cuda

from sidecode_core.gpu.runtime import DeviceArray, kernel
from sidecode_core.jit import scalar
from sidecode_server.gpu.fields import read_tap
from sidecode_server.polar.fields import Field, record_at
from sidecode_server.polar.formulas import (
    activity_and_scale,
    brief_inputs,
    component,
    surprise_terms,
)
from sidecode_server.polar.hindsight import look_back_at
from sidecode_server.polar.taps import Floats

f32 = np.float32


@kernel(loose=True)
def predict(
    flat: DeviceArray, lengths: DeviceArray, table: DeviceArray, taps: int, places: DeviceArray,
    start: int, stop: int, usual_scale: float, layer: DeviceArray, width: float,
    mixtures: DeviceArray,
) -> None:  # fmt: skip
    """`Pass.predict`, `context.brief` and a network of one `layer`, on a table of `factors`."""
    at = start + cuda.grid(1)
    if at >= stop:
        return
    mean = surprises = decoded = detail = f32(0)
    for tap in range(taps):
        value = f32(read_tap(flat, lengths, table[tap], places[at]))
        mean, detail = mean + table[tap, 0] * value, detail + table[tap, 2] * value
        surprise, count = surprise_terms(value, table[tap, 1])
        surprises, decoded = surprises + surprise, decoded + count
    activity, scale = activity_and_scale(surprises, decoded, f32(usual_scale))
    inputs = brief_inputs(scale, activity, detail)
    total, components = f32(0), mixtures.shape[2]
    for k in range(components):
        outputs = (
            _output(layer, k, inputs),
            _output(layer, components + k, inputs),
            _output(layer, 2 * components + k, inputs),
        )
        found = component(outputs, mean / f32(width), scale / f32(width))
        mixtures[at, 0, k], mixtures[at, 1, k], mixtures[at, 2, k] = found
        total += found[0]
    for k in range(components):
        mixtures[at, 0, k] /= total


@scalar
def _output(layer: Floats, unit: int, inputs: tuple[f32, f32, f32]) -> f32:
    a, b, c = inputs
    return f32(layer[0, unit] + a * layer[1, unit] + b * layer[2, unit] + c * layer[3, unit])


@scalar
def _outline(mixture: Floats) -> tuple[f32, f32]:
    centre = log_spread = f32(0)
    for k in range(mixture.shape[1]):
        centre += mixture[0, k] * mixture[1, k]
        log_spread += mixture[0, k] * f32(math.log(mixture[2, k]))
    return centre, f32(math.exp(log_spread))


@kernel(loose=True)
def look_back(
    mixtures: DeviceArray, values: DeviceArray, count: int, width: float, found: DeviceArray
) -> None:
    """For each value, the expected size of its miss, and its deviation."""
    at = cuda.grid(1)
    if at < count:
        centre, spread = _outline(mixtures[at])
        _, size, _, deviation = look_back_at(values[at] / f32(width), f32(centre), f32(spread))
        found[at, 0], found[at, 1] = size, deviation * f32(width)


@kernel(loose=True)
def record(
    flat: DeviceArray, places: DeviceArray, mixtures: DeviceArray, values: DeviceArray,
    start: int, stop: int, usual: float, width: float,
) -> None:  # fmt: skip
    """`usual` is the mean size of these values' misses, or 0 if they are gaps."""
    at = start + cuda.grid(1)
    if at >= stop:
        return
    value, spread = _outline(mixtures[at])
    surprise, miss = f32(-1), f32(0)
    if usual:
        value, size, miss, _ = look_back_at(values[at] / f32(width), f32(value), f32(spread))
        surprise = size / f32(usual)
    record_at(flat, places[at], f32(value * f32(width)), f32(surprise))
    flat[Field.MISS.value, places[at]] = miss * f32(width)
