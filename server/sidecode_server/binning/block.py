"""The decoding of one block, plane by plane from the lowest, over several rounds.

A plane's check is short, and passing it is provisional: only the check of the whole integers ends
the block. If a later bit of a plane's check gives it away, decoding goes back to it.
"""

import math
from itertools import pairwise
from typing import Protocol

import numpy as np

from sidecode_core.binning import blocks
from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.frames import CHECK_BITS
from sidecode_core.binning.messages import CHECK_UNIT, Ask, BitReader, BlockRequest
from sidecode_core.errors import ProtocolError
from sidecode_server.binning import asking
from sidecode_server.binning.asking import Prospect
from sidecode_server.binning.calibration import Calibration, Guess, Outlook
from sidecode_server.binning.effort import Effort
from sidecode_server.binning.plane import Check, Plane

_SETTLED_DOUBT = 1e-3
FEW_UPSETS = 6  # With more expected, guessing the remaining planes only risks a false match.


class View(Protocol):
    """What the requests need to know of a `Front`, wherever that is kept."""

    @property
    def number(self) -> int: ...

    @property
    def below(self) -> Guess | None: ...

    @property
    def outlook(self) -> Outlook: ...

    def outlooks(self, width: int, negligible: float) -> list[Outlook]: ...


class Block:
    """What is asked for and received. A subclass for each device decodes, and moves the front."""

    def __init__(self, size: int, front: View, calibration: Calibration, effort: Effort) -> None:
        self.size, self.width = size, blocks.MAX_WIDTH
        self.integers: Integers | None = None
        self.planes = [Plane(size) for _ in range(self.width)]
        self._front, self._calibration, self._effort = front, calibration, effort
        self._check = Check()
        self._upset_ahead = False  # The likeliest integers, given the planes passed, were wrong.
        self._sounded: Guess | None = None  # The excess of the front plane.

    def everything(self) -> BlockRequest:
        ledgers = [plane.ledger for plane in self.planes[: self.width]]
        asks = (Ask(self.size - ledger.prefix, 0, ledger.design) for ledger in ledgers)
        return BlockRequest(0, {number: ask for number, ask in enumerate(asks) if ask.bits})

    def request(self, prospects: list[Prospect], price: float) -> BlockRequest:
        """`price` is what a round is worth to this block, in bits."""
        front = self._front
        stuck = front.number == self.width  # All planes passed, and the whole did not.
        request = BlockRequest(0 if self._check.length else 16 if self.size < 1 << 15 else 24)
        settled = 0 if stuck else min(_SETTLED_DOUBT, 1 / price)
        for number, plane in enumerate(self.planes[: front.number]):
            checks = min((4 if stuck else 1) * CHECK_UNIT, CHECK_BITS - plane.check.length)
            if checks and plane.doubt > settled:
                request.planes[number] = Ask(0, checks)
        if stuck:
            return request if request.planes else self.everything()
        price = min(price, self.size * self.width / 2)  # At worst, a failure costs every plane.
        asks = asking.asks_for(self.planes[front.number : self.width], prospects, price)
        request.planes.update({front.number + rise: ask for rise, ask in asks.items()})
        return request

    def prospects(self, negligible: float) -> list[Prospect]:
        """Of the front plane and those above. One is needed if it or one above it has an upset."""
        front = self._front
        if front.number == self.width:
            return []
        excesses = [self._excess()]
        outlooks = front.outlooks(self.width, negligible * math.exp(-max(2 * excesses[0].mean, 0)))
        for lower, upper in pairwise(outlooks):
            below = None if lower.is_noise else excesses[-1]
            excesses.append(self._calibration.predict(upper, below))
        upsets = np.exp([min(x.mean, 20) for x in excesses]) * [each.upsets for each in outlooks]
        chances = (-np.expm1(-upsets[::-1].cumsum()[::-1] - 1e-9)).tolist()
        given = chances[0] if self._upset_ahead else 1
        planes = self.planes[front.number : self.width]
        return [
            Prospect(plane, outlook.given(chance), excess, chance / given, self._effort)
            for plane, outlook, excess, chance in zip(
                planes, outlooks, excesses, chances, strict=False
            )
        ]

    def _excess(self) -> Guess:
        return self._sounded or self._calibration.predict(self._front.outlook, self._front.below)

    def receive(self, request: BlockRequest, reader: BitReader) -> None:
        if self.width:
            self._check.receive(request.checks, reader)
        for number, ask in sorted(request.planes.items()):
            if number < self.width:
                self.planes[number].receive(ask, reader)

    def _must_go_back(self) -> bool:
        """Whether a plane that had passed has been given away. If so, all may be tried again."""
        if all(plane.frame is not None for plane in self.planes[: self._front.number]):
            return False
        for plane in self.planes:
            plane.failed = False
        return True

    def _refuse_if_whole(self) -> None:
        """For when all planes have passed, and the integers have not."""
        if not self.everything().planes:
            raise ProtocolError("a block's integers do not match their check")
