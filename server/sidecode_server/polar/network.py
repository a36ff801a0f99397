"""A small mixture-density network that learns during the transfer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import loose_kernel, scalar
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.formulas import MOST_LOG_SCALE, MOST_LOG_WEIGHT, clipped, component
from sidecode_server.polar.taps import Floats

Layers = tuple[Floats, ...]  # Input, hidden, output, and a skip past the hidden.

_BATCH = 128
_RATE, _DECAY = 3e-3, np.float32(0.2)
_MOST_EPOCHS = 2.5  # Over all that it has seen, at one time: more would learn it by heart.
_ONE, _HALF = np.float32(1), np.float32(0.5)


class Examples(NamedTuple):
    inputs: Floats  # (inputs, values)
    misses: Floats  # Each value, which stands for a unit interval, less its base mean.
    scales: Floats


class Network:
    """Its outputs are K log weights, K shifts and K log scales, the last two in base scales.

    Input 0 and the first unit of each hidden layer are the constant 1.
    """

    def __init__(self, inputs: int, effort: Effort) -> None:
        hidden, components = effort.hidden, effort.components
        self._random = np.random.default_rng(0)
        skip = np.zeros((inputs, 3, components), np.float32)
        skip[0, 0] = (0, -1, -3.5) if components == 3 else (0, -3)
        skip[0, 2] = (-0.55, -0.1, 1.1) if components == 3 else (-0.4, 0.8)
        self._layers: Layers = (
            self._random.standard_normal((inputs, hidden), np.float32) / inputs**0.5,
            self._random.standard_normal((hidden, hidden), np.float32) / hidden**0.5,
            np.zeros((hidden, 3 * components), np.float32),
            skip.reshape(inputs, -1),
        )
        self._momenta = tuple(np.zeros_like(layer) for layer in self._layers)
        self._squares = tuple(np.full_like(layer, 30) for layer in self._layers)
        self._rows = np.empty((0, inputs + 2), np.float32)

    def predict(self, inputs: Floats, means: Floats, scales: Floats, out: Floats) -> None:
        """Write the weights, means and scales of the mixtures. `inputs` is (inputs, values)."""
        first, second, last, skip = self._layers
        if len(last) == 1:
            outputs = self.as_one_layer().T @ inputs
        else:
            hidden = inputs
            for layer in (first, second):
                hidden = np.maximum(layer.T @ hidden, 0)
                hidden[0] = 1
            outputs = skip.T @ inputs + last.T @ hidden
        out[:] = _mixtures(outputs.reshape(out.shape), means, scales)

    def as_one_layer(self) -> Floats:
        """(inputs, outputs), for a network whose only hidden units are the constants."""
        _, _, (biases,), skip = self._layers
        return np.vstack((skip[0] + biases, skip[1:]))

    def learn(self, examples: Sequence[Examples], samples: float) -> None:
        """Keep these examples, then train on about so many samples, half of them from the new."""
        old = len(self._rows)
        self._rows = np.concatenate((self._rows, *(np.vstack(each).T for each in examples)))
        batches = int(min(samples, _MOST_EPOCHS * len(self._rows))) // _BATCH + 1
        oldest = np.where(np.arange(_BATCH) < _BATCH // 2, old, 0)
        picks = self._random.integers(oldest, len(self._rows), (batches, _BATCH))
        rates = np.linspace(_RATE, _RATE / 20, batches, dtype=np.float32)
        _train(self._rows, picks, rates, self._layers, self._momenta, self._squares)


@loose_kernel
def _mixtures(outputs: Floats, means: Floats, scales: Floats) -> Floats:
    mixtures, totals = np.empty_like(outputs), np.zeros_like(means)
    for k in range(outputs.shape[1]):
        for at in range(means.size):
            own = outputs[0, k, at], outputs[1, k, at], outputs[2, k, at]
            found = component(own, means[at], scales[at])
            mixtures[0, k, at], mixtures[1, k, at], mixtures[2, k, at] = found
        totals += mixtures[0, k]
    for weights in mixtures[0]:
        weights /= totals
    return mixtures


@loose_kernel
def _train(
    rows: Floats,
    picks: NDArray[np.int64],
    rates: Floats,
    layers: Layers,
    momenta: Layers,
    squares: Layers,
) -> None:
    """Adam, on one batch of `picks` after another. A row is its inputs, its miss and its scale."""
    first, second, last, skip = layers
    inputs = np.empty((picks.shape[1], len(first)), np.float32)
    errors = np.empty((picks.shape[1], last.shape[1]), np.float32)
    for batch in range(len(picks)):
        for at in range(len(inputs)):
            for column in range(len(first)):
                inputs[at, column] = rows[picks[batch, at], column]
        lower = _rectified(inputs @ first)
        upper = _rectified(lower @ second)
        outputs = upper @ last + inputs @ skip
        for at in range(len(inputs)):
            row = rows[picks[batch, at]]
            _loss_gradient(outputs[at], row[-2], row[-1], errors[at])
        upper_errors = _gated(errors @ last.T, upper)
        lower_errors = _gated(upper_errors @ second.T, lower)
        slopes = (
            inputs.T @ lower_errors,
            lower.T @ upper_errors,
            upper.T @ errors,
            inputs.T @ errors,
        )
        for layer in range(4):
            _adam(layers[layer], slopes[layer], momenta[layer], squares[layer], rates[batch])


@loose_kernel
def _rectified(sums: Floats) -> Floats:
    for at in range(len(sums)):
        for unit in range(sums.shape[1]):
            sums[at, unit] = max(sums[at, unit], np.float32(0))
        sums[at, 0] = 1
    return sums


@loose_kernel
def _gated(errors: Floats, activations: Floats) -> Floats:
    for at in range(len(errors)):
        for unit in range(errors.shape[1]):
            errors[at, unit] *= np.float32(activations[at, unit] > 0)
        errors[at, 0] = 0
    return errors


@loose_kernel
def _adam(layer: Floats, slope: Floats, momentum: Floats, square: Floats, rate: np.float32) -> None:
    """The tiny constants keep the averages of a dead unit out of the slow subnormal range."""
    weights, slopes, momenta, squares = (
        layer.ravel(),
        slope.ravel(),
        momentum.ravel(),
        square.ravel(),
    )
    for at in range(weights.size):
        momenta[at] += np.float32(0.1) * (slopes[at] + np.float32(1e-9) - momenta[at])
        squares[at] += np.float32(0.01) * (slopes[at] ** 2 + np.float32(1e-9) - squares[at])
        step = momenta[at] / (np.sqrt(squares[at]) + np.float32(1e-3))
        weights[at] -= rate * (step + _DECAY * weights[at])


@scalar
def _sigmoid(value: np.float32) -> np.float32:
    return np.float32(_ONE / (_ONE + np.exp(-clipped(value, 50))))


@loose_kernel
def _loss_gradient(outputs: Floats, residual: np.float32, base: np.float32, errors: Floats) -> None:
    """Of minus the log of the mixture's mass on the unit interval about `residual`."""
    count = outputs.size // 3
    total_weight, total_mass = np.float32(0), np.float32(1e-25)
    for k in range(count):
        weight = np.exp(clipped(outputs[k], MOST_LOG_WEIGHT))
        precision = np.exp(-clipped(outputs[2 * count + k], MOST_LOG_SCALE)) / base
        miss = residual - outputs[count + k] * base
        near, far = (_HALF - abs(miss)) * precision, (-_HALF - abs(miss)) * precision
        high, low = _sigmoid(near), _sigmoid(far)
        high_slope, low_slope = high * (_ONE - high), low * (_ONE - low)
        outputs[k], errors[k] = weight, weight * (high - low)
        errors[count + k] = weight * np.sign(miss) * (low_slope - high_slope) * precision * base
        errors[2 * count + k] = weight * (high_slope * near - low_slope * far)
        total_weight += weight
        total_mass += errors[k]
    for k in range(count):
        errors[k] = outputs[k] / total_weight - errors[k] / total_mass
    for k in range(count, 3 * count):
        errors[k] = clipped(errors[k] / total_mass, 8)
