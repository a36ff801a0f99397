"""What the server believes about some values before they come, and the guesses that follow."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sidecode_core.race.candidates import Candidates, Clues, Indices
from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import blocks_of

_LEAST_VARIANCE, _LEAST_WEIGHT = 1e-3, 1e-12
_MOST_SEARCHES = 16  # For one guess at a block, among the combinations of its values' modes.


@dataclass
class Density:
    """Independent normals for the source, in units."""

    means: Floats
    variances: Floats

    def within(self, reach: float) -> "Density":
        """Finite whatever a model said, so that a wrong one only costs bits."""
        variances = np.where(np.isfinite(self.means), self.variances, np.inf)
        return Density(
            np.clip(np.nan_to_num(self.means), -reach, reach),
            np.clip(np.nan_to_num(variances, nan=np.inf), _LEAST_VARIANCE, reach * reach),
        )

    def widened(self, factor: float) -> "Density":
        return Density(self.means, self.variances * factor)

    def in_blocks(self, block: int) -> "Density":
        """(blocks, block). The filling of the last is known to be zero."""
        return Density(blocks_of(self.means, block), blocks_of(self.variances, block))

    def information(self, noise: float) -> Floats:
        """The bits in each noisy value."""
        return np.log2(1 + self.variances / noise**2) / 2

    def guess(self, candidates: Candidates, rows: Integers, clues: Clues) -> Integers:
        """Once in blocks: the likely winners' coordinates, in blocks `rows`."""
        variances = self.variances[rows] + candidates.noise**2
        return candidates.guess(rows, self.means[rows], variances, clues)


class Modes(NamedTuple):
    """Normal components, along the first axis."""

    weights: Floats
    means: Floats
    variances: Floats

    def log_density(self, points: Floats) -> Floats:
        """Without the constant of the normal."""
        misfits = (points - self.means) ** 2 / self.variances + np.log(self.variances)
        return np.asarray(np.logaddexp.reduce(np.log(self.weights) - misfits / 2, axis=0))


@dataclass
class MixedDensity(Density):
    """A mixture for each value. `means` and `variances` are its moments."""

    modes: Modes

    @classmethod
    def of(cls, weights: Floats, means: Floats, variances: Floats) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            mean = (weights * means).sum(axis=0)
            variance = (weights * (variances + (means - mean) ** 2)).sum(axis=0)
        return cls(mean, variance, Modes(weights, means, variances))

    def within(self, reach: float) -> Self:
        weights = np.clip(np.nan_to_num(self.modes.weights), _LEAST_WEIGHT, 1)
        normals = Density(self.modes.means, self.modes.variances).within(reach)
        return self.of(weights / weights.sum(axis=0), normals.means, normals.variances)

    def widened(self, factor: float) -> Density:
        return self.of(self.modes.weights, self.modes.means, self.modes.variances * factor)

    def in_blocks(self, block: int) -> Density:
        weights, means, variances = self.modes
        weights = blocks_of(weights, block, 1 / len(weights))
        return self.of(weights, blocks_of(means, block), blocks_of(variances, block))

    def information(self, noise: float) -> Floats:
        """From each mode's overlap with the mixture: exact for one mode, or for modes far apart."""
        weights, means, variances = self.modes
        nats = np.full(self.means.shape, -math.log(2 * noise**2) / 2)
        for weight, mean, variance in zip(*self.modes, strict=True):
            overlap = Modes(weights, means, variances + variance + 2 * noise**2)
            nats -= weight * overlap.log_density(mean)
        return np.asarray(nats / math.log(2))

    def guess(self, candidates: Candidates, rows: Integers, clues: Clues) -> Integers:
        """A search around each likely combination of modes; the whole mixture judges the finds."""
        weights, means, variances = (each[:, rows] for each in self.modes)
        noisy, entrants = (
            Modes(weights, means, variances + candidates.noise**2),
            candidates.of(rows),
        )
        finds, scores = [], []
        for choice in _likeliest(weights):
            mean, variance = (np.take_along_axis(each, choice[None], 0)[0] for each in noisy[1:])
            found = Indices(clues.arrivals, candidates.guess(rows, mean, variance, clues))
            points = entrants.locate(found)
            finds.append(found.coordinates)
            scores.append(entrants.handicaps(found) - noisy.log_density(points).sum(axis=1))
        best: Integers = np.array(finds)[np.argmin(scores, axis=0), np.arange(len(rows))]
        return best


def _likeliest(weights: Floats) -> Integers:
    """From (modes, blocks, block), the weightiest choices of a mode for each value, likewise."""
    modes, blocks, block = weights.shape
    chances, choices = np.ones((1, blocks)), np.zeros((1, blocks, block), np.int64)
    for axis in range(block):
        chances = (chances[:, None] * weights[:, :, axis]).reshape(-1, blocks)
        kept = np.argsort(-chances, axis=0)[:_MOST_SEARCHES]
        chances = np.take_along_axis(chances, kept, axis=0)
        choices = choices[kept // modes, np.arange(blocks)]
        choices[:, :, axis] = kept % modes
    return choices
