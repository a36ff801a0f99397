"""What the server has received of one bit plane, and its attempts to decode it."""

import math

import numpy as np

from sidecode_core.binning import frames
from sidecode_core.binning.blocks import Integers, seeded_bits
from sidecode_core.binning.cancellation import ListDecoder
from sidecode_core.binning.frames import Words
from sidecode_core.binning.ledger import Ledger
from sidecode_core.binning.messages import Ask, BitReader
from sidecode_core.binning.paths import Floats

_TOLERATED_DOUBT = 0.1
_LEAST_ODDS = 0.02  # The decoder's own odds are only as good as the beliefs.
_OTHERS_LOST = 2.0  # All dropped paths together outweigh the best of them by about so many nats.


class Check:
    """The bits of a hash that have come so far."""

    def __init__(self) -> None:
        self.length = self.value = 0

    def receive(self, count: int, reader: BitReader) -> None:
        self.value |= reader.number(count) << self.length
        self.length += count

    def passes(self, content: Words | Integers) -> bool:
        return frames.check(content) % (1 << self.length) == self.value


class Plane:
    def __init__(self, size: int) -> None:
        self.ledger, self.check = Ledger(size), Check()
        self.index, self.known = frames.empty_frame(size), frames.empty_frame(size)
        self.frame: Words | None = None  # Believed until a check says otherwise.
        self.failed = False  # With the bits now held.
        self.failures = 0
        self.least_checks = 0  # For a decoder that has no other evidence of a frame.
        self._odds_against = 0.0  # Before the check is counted.

    @property
    def complete(self) -> bool:
        return self.ledger.prefix == self.ledger.size

    @property
    def doubt(self) -> float:
        """The odds that `frame` is wrong."""
        return 0 if self.complete else self._odds_against / 2.0**self.check.length

    def seed(self, seed: int, block: int) -> None:
        positions = self.ledger.enter_seeded()
        frames.write_bits(
            self.index, self.known, positions, seeded_bits(seed, block, positions.size)
        )

    def receive(self, ask: Ask, reader: BitReader) -> None:
        positions = self.ledger.enter(ask)
        if positions is None:
            self.frame = frames.pack(reader.bits(ask.bits))
        elif ask.bits or ask.probe:
            frames.write_bits(self.index, self.known, positions, reader.bits(positions.size))
            self.frame, self.failed = None, False
        self.check.receive(ask.checks, reader)
        if self.frame is not None and not self.complete and not self.check.passes(self.frame):
            self.frame = None

    def attempt(self, decoder: ListDecoder, ratios: Floats, trust: float) -> None:
        """Set `frame` to the likeliest candidate that passes the check, if it is likely enough."""
        if self.complete:
            self.frame = frames.frame_of(self.index, self.ledger.size)
            return
        if not self.check.length:  # It was only probed, or not asked for at all.
            return
        found = decoder.decode(ratios, trust, self.known, self.index)
        for best in np.argsort(found.costs):
            if self.check.passes(found.frames[best]):
                rivals = np.append(np.delete(found.costs, best), found.lost - _OTHERS_LOST)
                lead = np.logaddexp.reduce(found.costs[best] - rivals)
                self._odds_against = math.exp(min(lead, 100)) + _LEAST_ODDS
                if self.doubt < _TOLERATED_DOUBT:
                    self.frame = found.frames[best].copy()
                    return
                break
        self.fail()

    def believe(self, frame: Words, odds_against: float) -> None:
        """For a frame that was decoded elsewhere, and has passed the check."""
        self.frame, self._odds_against = frame, odds_against

    def fail(self) -> None:
        self.failed = True
        self.failures += 1
