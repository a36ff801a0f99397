"""Which side arrays predict the source, and at what lags, judged on the sender's pilot."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import pilot
from sidecode_core.chunks import Shape
from sidecode_core.direct.lists import unpack_integers
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server.polar.regression import Regression, Vector
from sidecode_server.polar.taps import Offsets
from sidecode_server.slot import Slot

Lag = tuple[int, ...]

_MOST_LAG = 1024  # Along one axis.
_LAGS_IN_A_BOX = 2000  # Along several at once.
_LAG_SAMPLES = 160
_ALIGNED = 0.7  # A correlation at which no lag is looked for.
_MOST_SIDES = 6
_FOLDS = 4


class Shifted(NamedTuple):
    """A side array, read `lag` places further on."""

    side: int
    lag: Lag
    gain: float  # Gives its details the size of the pilot's, in the pilot's unit.
    details: Vector


class Alignment:
    """`chosen` is the best side arrays, each at its lag, then shifts of them to make a filter."""

    def __init__(self, slot: Slot, message: PolarPilot, most: int) -> None:
        sides, shape = slot.sides, slot.shape
        if not (
            0 < message.count <= pilot.MOST_DETAILS
            and message.octave <= pilot.most_octave(shape)
            and abs(message.exponent) <= pilot.MOST_EXPONENT
            and math.prod(shape) > 0
        ):
            raise ProtocolError("the pilot has a field out of range")
        self.exponent = message.exponent
        self.places = pilot.places(math.prod(shape), message.count)
        self._sides, self._shape, self._octave = sides, shape, message.octave
        self._details = unpack_integers(message.details, message.count).astype(np.float64)
        self._told = np.ones(message.count, np.bool_)  # A detail that touches a gap comes as 0.
        if slot.gaps is not None:
            beside = pilot.details(slot.gaps, self.places, self._octave) != 0
            self._told = ~(beside | slot.gaps.ravel()[self.places])

        lagged = [self._shifted(side, [self._lag(side)]) for side in range(len(sides))]
        aligned = self._choose([], [*itertools.chain(*lagged)], min(most, _MOST_SIDES))
        nudged = [self._shifted(each.side, _beside(each.lag, shape)) for each in aligned]
        self.sides = len(aligned)
        self.chosen = self._choose(aligned, [*itertools.chain(*nudged)], most)

        self._rows = np.array([each.details for each in self.chosen]).reshape(-1, message.count)
        self.fit = self._regress(np.ones(message.count, np.bool_))
        self.misses = self._details.copy()  # Each by a fit to the other details.
        for fold in np.arange(message.count) % _FOLDS == np.arange(_FOLDS)[:, None]:
            self.misses[fold] -= self._regress(~fold).weights @ self._rows[:, fold]

    def gain(self) -> float:
        """By how many bits the side data narrows a detail. The largest count for less."""
        details, misses = self._details**2, self.misses**2
        weights = 1 / (details + misses + np.abs(self._details).mean() ** 2 + 1e-9)
        return max(math.log2((weights @ details + 1e-3) / (weights @ misses + 1e-3)) / 2, 0)

    def _side_details(self, side: int, lags: Offsets, count: int | None = None) -> Vector:
        shifts = lags @ pilot.strides_of(self._shape)
        found = pilot.details(
            self._sides[side], self.places[:count] + shifts[:, None], self._octave
        )
        return np.nan_to_num(found, copy=False, posinf=0, neginf=0) * self._told[:count]

    def _shifted(self, side: int, lags: Sequence[Lag]) -> list[Shifted]:
        wanted = float(np.abs(self._details).mean()) + 0.05
        rows = self._side_details(side, np.array(lags, int).reshape(-1, len(self._shape)))
        sizes = np.abs(rows / rows.shape[1]).sum(1).tolist()
        return [
            Shifted(side, lag, wanted / size, row * (wanted / size))
            for lag, row, size in zip(lags, rows, sizes, strict=True)
            if size > 1e-290
        ]

    def _lag(self, side: int) -> Lag:
        """Where its details agree best with the pilot's, if that is beyond chance."""
        ours = _compressed(self._details[:_LAG_SAMPLES])

        def correlations(lags: Offsets) -> Vector:
            theirs = _compressed(self._side_details(side, lags, _LAG_SAMPLES))
            theirs /= max(np.abs(theirs).max(), 1e-300)
            sizes = np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours)
            return np.asarray(np.abs(theirs @ ours) / np.maximum(sizes, 1e-300))

        none = (0,) * len(self._shape)
        if (unshifted := correlations(np.array([none]))[0]) > _ALIGNED:
            return none
        lags = _far_lags(self._shape)
        found = correlations(lags)
        chance = math.sqrt(2 * math.log(100 * len(lags)) / (int(np.count_nonzero(ours)) or 1))
        better = found.max() > max(chance, unshifted + 0.15)
        return tuple(lags[found.argmax()].tolist()) if better else none

    def _choose(self, chosen: list[Shifted], candidates: list[Shifted], most: int) -> list[Shifted]:
        """Add, one at a time, the candidate that explains most of what is left."""
        chosen, deviations = list(chosen), _robust_deviations(self._details)
        while candidates and len(chosen) < most:
            rows = np.array([each.details for each in (*chosen, *candidates)]) / deviations
            basis, _ = np.linalg.qr(rows[: len(chosen)].T)
            fresh = rows[len(chosen) :] - rows[len(chosen) :] @ basis @ basis.T
            explained = np.abs(fresh @ (self._details / deviations))
            best = np.argmax(explained / (np.linalg.norm(fresh, axis=1) + 0.1))
            chosen.append(candidates.pop(int(best)))
        return chosen

    def _regress(self, samples: NDArray[np.bool_]) -> Regression:
        nudged = np.arange(len(self.chosen)) >= self.sides
        misses = self._details
        for _ in range(2):
            fit = Regression(np.where(nudged, 0.15, 1.0), nudged.astype(np.int64))
            deviations = _robust_deviations(misses)
            fit.add(self._rows[:, samples], self._details[samples], deviations[samples])
            misses = self._details - fit.weights @ self._rows
        return fit


def _robust_deviations(misses: Vector) -> Vector:
    """A few large ones would otherwise decide everything."""
    return np.hypot(misses, float(np.abs(misses).mean()) + 0.3)


def _compressed(details: Vector) -> Vector:
    return np.copysign(np.sqrt(np.abs(details)), details)


def _beside(lag: Lag, shape: Shape) -> list[Lag]:
    axes = [axis for axis, length in enumerate(shape) if length > 4]
    nudges = (-1, 1) if len(axes) > 1 else (-1, 1, -2, 2, -3, 3, -4, 4, -5, 5)
    return [
        tuple(at + nudge * (other == axis) for other, at in enumerate(lag))
        for axis in axes
        for nudge in nudges
    ]


def _far_lags(shape: Shape) -> Offsets:
    """A box of short lags, and long ones along each axis."""
    reaches = np.minimum(np.array(shape) // 3, _MOST_LAG)
    radius = int((_LAGS_IN_A_BOX ** (1 / (int(np.sum(reaches > 1)) or 1)) - 1) / 2)
    within = np.minimum(reaches, radius) * (reaches > 1)
    box = np.indices(2 * within + 1).reshape(len(shape), -1).T - within
    lines = [
        np.outer(np.r_[-reach:-radius, radius + 1 : reach + 1], direction)
        for reach, direction in zip(reaches, np.eye(len(shape), dtype=int), strict=True)
    ]
    return np.vstack((box, *lines))
