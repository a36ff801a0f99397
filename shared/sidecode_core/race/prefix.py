"""How much of each block's index has been sent. Both ends keep one, in step."""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.race.candidates import Candidates
from sidecode_core.race.cells import Integers
from sidecode_core.v1.race_pb2 import RacePlan, RaceSettings

MOST_BITS = 511  # More than any index has.


class Prefix:
    """Each coordinate goes in digits, lowest first. Arrays have a row for each open block."""

    def __init__(
        self, settings: RaceSettings, candidates: Candidates, plan: RacePlan, first_bits: Integers
    ) -> None:
        self.rows = np.arange(len(candidates.keys))  # The open blocks' numbers.
        self.moduli = np.ones((len(self.rows), candidates.axes), np.int64)
        self.instalments = 0
        self._settings = settings
        self._candidates = candidates
        self._plan = plan
        self._first_bits = first_bits
        self._bits = np.zeros_like(self.rows)

    @property
    def unsent(self) -> Integers:
        """The radix of the part of each coordinate that is yet to be sent: its MSBs."""
        return -(-self._candidates.size // self.moduli)

    @property
    def whole(self) -> NDArray[np.bool_]:
        return np.asarray((self.moduli >= self._candidates.size).all(axis=1))

    @property
    def is_checked(self) -> bool:
        """Whether feedback follows the last instalment."""
        was_partial = self._settings.retransmit_bins > 0 and self.instalments > 1
        return not self._settings.no_feedback and not was_partial

    @property
    def feedback_radices(self) -> Integers:
        if self._settings.hash_bits:
            return np.full((len(self.rows), 1), 1 << self._settings.hash_bits)
        return self.unsent

    def feedback(self, coordinates: Integers) -> Integers:
        """What stands for these indices on the way back: their MSBs, or a hash."""
        if self._settings.hash_bits:
            return self._candidates.hashes(self.rows, coordinates, self._settings.hash_bits)
        return coordinates // self.moduli

    def extend(self) -> tuple[Integers, Integers]:
        """The place values and the radices of the next instalment's digits."""
        places, radices = self.moduli, np.minimum(self._next_radices(), self.unsent)
        self.moduli = places * radices
        self.instalments += 1
        return places, radices

    def keep(self, still_open: NDArray[np.bool_]) -> None:
        self.rows = self.rows[still_open]
        self.moduli = self.moduli[still_open]
        self._bits = self._bits[still_open]

    def _next_radices(self) -> Integers | int:
        first = self.instalments == 0
        if self._plan.whole:
            return self.unsent
        if bins := self._settings.bins if first else self._settings.retransmit_bins:
            return bins if self._settings.candidates else self._deal(bins.bit_length() - 1)
        if first:
            return self._deal(self._first_bits)
        if self.instalments <= len(self._plan.steps):
            return self._deal(self._plan.steps[self.instalments - 1])
        return self.unsent

    def _deal(self, bits: Integers | int) -> Integers:
        """Bits go to the axes in turn, carrying on from where the last instalment stopped."""
        axes = self._candidates.axes
        ahead = np.arange(axes - 1, -1, -1)
        before = (self._bits[:, None] + ahead) // axes
        self._bits = self._bits + bits
        dealt: Integers = (self._bits[:, None] + ahead) // axes - before
        return 1 << np.minimum(dealt, 62)
