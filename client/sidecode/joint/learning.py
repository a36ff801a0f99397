"""Fitting a small network by Adam, in numpy: the base install has no torch."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from sidecode.joint.losses import Array
from sidecode.joint.predictor import Predictor
from sidecode_core.joint.network import LAYERS, Floats, Network, softmax

Singles = NDArray[np.float32]

_MOST_ROWS, _MOST_VALUES = 1 << 16, 1 << 24
_BATCH = 256
_MOST_EPOCHS = 300
_PACE = 0.01
_CHECKS = 20
_HELD_SHARE = 8  # One row in so many is held back, to tell when to stop.


def sample_rows(count: int, width: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """As many of the rows as a network needs, shuffled."""
    return generator.choice(
        count, min(count, _MOST_ROWS, max(_MOST_VALUES // width, _BATCH)), replace=False
    )


def learn(
    inputs: Array,
    targets: Array,
    units: int,
    steps: int,
    generator: np.random.Generator,
    *,
    outcomes: int | None,
) -> Network:
    """A network for the mean target of each input, from shuffled rows.

    With `outcomes`, targets are their probabilities, or the numbers of those that came about.
    """
    probabilities = outcomes is not None
    inputs = inputs.astype(np.float64)
    centre = inputs.mean(axis=0)
    # By its deviation alone, an input that is nearly always the same would swamp the others.
    spread = np.maximum(inputs.std(axis=0), np.ptp(inputs, axis=0) / 16)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(inputs, axis=0) > 0)
    offset, scale = (0.0, 1.0) if probabilities else (targets.mean(axis=0), targets.std(axis=0))
    if not probabilities:
        targets = (targets - offset) / np.where(scale, scale, 1)
    width = outcomes or targets.shape[1]
    learner = _Learner([len(centre), *[units] * (LAYERS - 1), width], probabilities, generator)
    first, *middle, last = learner.run(((inputs - centre) * gain).astype("f4"), targets, steps)

    first[:-1] *= gain[:, None]
    first[-1] -= centre @ first[:-1]
    last *= scale
    last[-1] += offset
    return Network([first, *middle, last], probabilities)


def imitate(
    predictor: Predictor,
    inputs: Array,
    outputs: Array,
    units: int,
    steps: int,
    generator: np.random.Generator,
) -> Network:
    outcomes = None if predictor.gives == "numbers" else outputs.shape[1]
    return learn(inputs, outputs, units, steps, generator, outcomes=outcomes)


class _Learner:
    def __init__(
        self, widths: list[int], probabilities: bool, generator: np.random.Generator
    ) -> None:
        self._probabilities, self._generator = probabilities, generator
        self._shapes = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(widths)]
        self._weights, self._slopes = np.zeros((2, sum(map(math.prod, self._shapes))), np.float32)
        self._layers, self._layer_slopes = self._split(self._weights), self._split(self._slopes)
        for layer in self._layers[:-1]:
            layer[:] = generator.normal(0, len(layer) ** -0.5, layer.shape)

    def run(self, inputs: Singles, targets: Array, steps: int) -> list[Floats]:
        """The layers that did best on the rows held back."""
        held = len(inputs) // _HELD_SHARE
        checked = slice(held or None)
        batch = min(_BATCH, len(inputs) - held)
        steps = min(steps, _MOST_EPOCHS * (len(inputs) - held) // batch)
        momentum, energy = np.zeros((2, len(self._weights)), np.float32)
        best, least = self._weights.copy(), math.inf
        for step in range(1, steps + 1):
            rows = self._generator.integers(held, len(inputs), batch)
            self._backward(inputs[rows], self._wanted(targets[rows]))
            momentum += 0.1 * (self._slopes - momentum)
            # The floor keeps a dead unit's numbers from turning subnormal, which is slow.
            energy += 0.01 * (np.square(self._slopes + 1e-12) - energy)
            pace = _PACE * min(step / 50, 1) * (1 + math.cos(math.pi * step / steps)) / 2
            self._weights -= pace * momentum / (np.sqrt(energy) + 1e-8)
            momentum += 1e-20
            is_due = (steps - step) % (steps // _CHECKS) == 0
            if is_due and (loss := self._loss(inputs[checked], targets[checked])) < least:
                best, least = self._weights.copy(), loss
        return [layer.astype(np.float64) for layer in self._split(best)]

    def _forward(self, inputs: Singles) -> list[Singles]:
        """What enters each layer, and what leaves the last."""
        flows = [inputs]
        for layer in self._layers[:-1]:
            flows.append(np.maximum(flows[-1] @ layer[:-1] + layer[-1], 0))
        outputs = flows[-1] @ self._layers[-1][:-1] + self._layers[-1][-1]
        return [*flows, softmax(outputs) if self._probabilities else outputs]

    def _backward(self, inputs: Singles, wanted: Singles) -> None:
        *flows, outputs = self._forward(inputs)
        error = (outputs - wanted) / len(inputs)  # The slope of either loss.
        for depth in reversed(range(LAYERS)):
            slopes = self._layer_slopes[depth]
            slopes[:-1], slopes[-1] = flows[depth].T @ error, error.sum(axis=0)
            if depth:
                error = error @ self._layers[depth][:-1].T * (flows[depth] > 0)

    def _loss(self, inputs: Singles, targets: Array) -> float:
        outputs, wanted = self._forward(inputs)[-1], self._wanted(targets)
        losses = -wanted * np.log(outputs) if self._probabilities else np.square(outputs - wanted)
        return float(losses.sum(dtype=np.float64))

    def _wanted(self, targets: Array) -> Singles:
        if targets.ndim == 1:
            targets = targets[:, None] == np.arange(self._shapes[-1][1])
        return targets.astype(np.float32)

    def _split(self, flat: Singles) -> list[Singles]:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]
