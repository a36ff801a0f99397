"""The lowest plane of a block that is not yet decoded, and the view from it of those above."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sidecode_core.binning.blocks import MAX_WIDTH, Integers, gather
from sidecode_core.binning.frames import Positions
from sidecode_core.binning.paths import Doubles, Floats
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import likelihood, tallies
from sidecode_server.binning.calibration import Guess, Outlook

_THIN = 0.15  # Bits a value.
_LOG_TRUSTS = np.array([0.5, 0.2, 0, -0.2, -0.5, -0.9, -1.4, -2, -3, -5])


def select(beliefs: Beliefs, places: Positions, offset: int = 0) -> Beliefs:
    """The beliefs about the values at `offset + places`."""
    chosen = np.empty((3, len(beliefs.means), places.size), np.float32)
    for rows, field in zip(chosen, (beliefs.weights, beliefs.means, beliefs.scales), strict=True):
        for row, source in zip(rows.view(np.int32), field, strict=True):
            values = np.ascontiguousarray(source[offset:], np.float32)
            gather(values.view(np.int32), places, row)
    return Beliefs(*chosen)


@cache
def _draws(size: int) -> Floats:
    return np.random.default_rng(0).random((MAX_WIDTH, size), np.float32)


@dataclass(frozen=True)
class Front:
    beliefs: Beliefs
    outlier_share: float
    sample_size: int
    low: Integers  # The planes below.
    number: int = 0
    below: Guess | None = None  # The excess of the plane below.

    @cached_property
    def ratios(self) -> Floats:
        return self._ratios(self.beliefs, self.low, self.number)

    @cached_property
    def outlook(self) -> Outlook:
        return self._outlook(self.ratios, np.ones_like(self.ratios))

    def likeliest(self) -> Integers:
        return likelihood.likeliest(self.beliefs.weights, self.beliefs.means, self.low, self.number)

    def trust(self, excess: float) -> float:
        """The factor on the ratios that would give the plane this excess."""
        return math.exp(np.interp(excess, self._excesses, _LOG_TRUSTS))

    def outlooks(self, width: int, negligible: float) -> list[Outlook]:
        """Of this plane and those above, until one expects `negligible` upsets.

        Those above depend on bits not yet known, so a sample of values is imagined to go on.
        """
        places, counts = self._sample
        beliefs, low = select(self.beliefs, places), self.low[places]
        ratios, counts, outlooks = self.ratios[places], counts.copy(), [self.outlook]
        for plane in range(self.number + 1, width):
            tallies.imagine(ratios, _draws(self.sample_size)[plane], plane - 1, low, counts)
            ratios = self._ratios(beliefs, low, plane)
            outlooks.append(self._outlook(ratios, counts))
            if outlooks[-1].upsets < negligible:
                break
        return outlooks

    @cached_property
    def _sample(self) -> tuple[Positions, Floats]:
        """Places, and how many values each stands for. In a small block they repeat."""
        size = self.low.size
        count = min(self.sample_size, 16 * size)
        if self.outlook.length < _THIN * size:
            return tallies.stratified_sample(self.ratios, count // 2)
        places = np.arange(count, dtype=np.uint32) % size  # The values are already shuffled.
        return places, np.full(count, size / count, np.float32)

    @cached_property
    def _excesses(self) -> Doubles:
        places, counts = self._sample
        scaled = np.exp(_LOG_TRUSTS[:, None], dtype=np.float32) * self.ratios[places]
        lengths = (tallies.survey(ratios, counts)[0] for ratios in scaled)
        excesses = np.array([self.outlook.excess_at(length) for length in lengths])
        return np.maximum.accumulate(excesses - excesses[_LOG_TRUSTS == 0])

    def _outlook(self, ratios: Floats, counts: Floats) -> Outlook:
        return Outlook(self.low.size, *tallies.survey(ratios, counts))

    def _ratios(self, beliefs: Beliefs, low: Integers, plane: int) -> Floats:
        return likelihood.plane_ratios(
            beliefs.weights, beliefs.means, beliefs.scales, low, plane, self.outlier_share
        )
