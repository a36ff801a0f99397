"""A block that is decoded on the CPU, with a list."""

import math
from dataclasses import replace

import numpy as np

from sidecode_core.binning import blocks, frames
from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.cancellation import ListDecoder
from sidecode_core.binning.frames import Words
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import likelihood, sounding, tallies
from sidecode_server.binning.block import FEW_UPSETS, Block
from sidecode_server.binning.calibration import Calibration
from sidecode_server.binning.effort import Effort
from sidecode_server.binning.front import Front
from sidecode_server.binning.plane import Plane

_WORTH_SOUNDING = 200  # Bits.
_MOST_EXCESS_BESIDE_OUTLIERS = 0.5  # The planes above expect them, and need not doubt all the rest.


class HostBlock(Block):
    _front: Front

    def __init__(
        self, beliefs: Beliefs, calibration: Calibration, effort: Effort, decoder: ListDecoder
    ) -> None:
        """`beliefs` are in the shuffled order of the frames."""
        size = beliefs.means.shape[1]
        share, nothing = calibration.outlier_share(size), np.zeros(size, np.int32)
        self._start, self._decoder = Front(beliefs, share, effort.sample, nothing), decoder
        super().__init__(size, replace(self._start), calibration, effort)  # It keeps no ratios.

    def advance(self) -> None:
        """Decode as many planes as the bits at hand allow, and set `integers` if that is all."""
        if self._must_go_back():
            self._move_to(replace(self._start))
        while self._front.number < self.width:
            plane = self.planes[self._front.number]
            trust = None
            if plane.frame is None:
                if self._may_guess() and self._finish(self._front.likeliest()):
                    return
                trust = self._attempt(plane)
            if plane.frame is None:
                return
            self._pass(plane.frame, trust)
        unused = 32 - max(self.width, 1)
        if not self._finish(self._front.low << unused >> unused):
            self._refuse_if_whole()

    def _attempt(self, plane: Plane) -> float:
        """Try to decode the front plane, and return the trust that was put in its ratios."""
        front, ledger = self._front, plane.ledger
        wanted = ledger.probe and not self._sounded
        optional = not self._effort.sounding_price or plane.failures == 3
        if not plane.complete and (wanted or (optional and ledger.prefix > _WORTH_SOUNDING)):
            surprise = self._decoder.surprise(front.ratios, plane.known, plane.index)
            prior = self._calibration.predict(front.outlook, front.below)
            self._sounded = sounding.sound(lambda excess: surprise(front.trust(excess)), prior)
        # A plane that keeps failing is about as long as the bits it holds, whatever was expected.
        least = front.outlook.excess_at(0.8 * ledger.prefix - 30) if plane.failures else -math.inf
        trust = front.trust(max(self._excess().mean, least))
        plane.attempt(self._decoder, front.ratios, trust)
        return trust

    def _pass(self, frame: Words, trust: float | None) -> None:
        front, bits = self._front, frames.unpack(frame, self.size)
        excess = None
        if trust is not None and not front.outlook.is_noise:
            length = tallies.ideal_length(front.ratios, trust, bits)
            excess = self._calibration.learn(front.outlook, front.below, length)
        low = tallies.with_plane(front.low, bits, front.number)
        # An outlier's bits are random, so for each that shows in this plane another does not.
        found, expected = tallies.shocks(front.ratios, bits)
        share = front.outlier_share + 2 * max(found - 2 * expected, 0) / self.size
        if excess and share > 2 * front.outlier_share:
            excess = excess._replace(mean=min(excess.mean, _MOST_EXCESS_BESIDE_OUTLIERS))
        self._move_to(
            replace(front, low=low, number=front.number + 1, below=excess, outlier_share=share)
        )

    def _move_to(self, front: Front) -> None:
        self._front, self._upset_ahead, self._sounded = front, False, None

    def _may_guess(self) -> bool:
        if self._upset_ahead or not self._check.length:
            return False
        return self._front.outlook.upsets < FEW_UPSETS

    def _finish(self, guess: Integers) -> bool:
        self._upset_ahead = not self._check.passes(guess)
        if not self._upset_ahead:
            beliefs = self._front.beliefs
            outliers = likelihood.count_outliers(beliefs.means, beliefs.scales, guess)
            self._calibration.learn_outliers(outliers, self.size)
            self.integers = np.empty_like(guess)
            self.integers[blocks.shuffle(self.size)] = guess
        return not self._upset_ahead
