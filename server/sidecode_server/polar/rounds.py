"""Sharing a chunk's round trips among steps whose sizes are only forecast."""

import itertools
from collections.abc import Generator, Sequence

from sidecode_core.lattice.grid import Integers
from sidecode_core.v1.polar_pb2 import PolarPlan
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.binning import split_rounds

_NOT_LENT = 0.8  # Of the rounds that later steps are planned to have.


class Rounds:
    def __init__(self, forecast: Sequence[int]) -> None:
        self._forecast = forecast
        self._done = 0

    def later(self) -> list[int]:
        """The sizes of the forecast steps that lie mostly beyond those allotted so far."""
        ends = itertools.accumulate(self._forecast)
        pairs = zip(self._forecast, ends, strict=True)
        return [size for size, end in pairs if end - size / 2 > self._done]

    def allot(self, size: int, left: int, last: bool) -> tuple[int, int]:
        """The rounds to plan for in a step, and how many more it may take if it must."""
        self._done += size
        later = [] if last else self.later()
        # One is kept for the direct coder, and until the last step one for a step not forecast.
        usable = left - 1 if last else left - 2
        planned, *theirs = split_rounds(usable - 2, [size, *later])
        # A step that runs short asks for wide margins, which cost most in the large, late ones.
        kept = max(len(later) + min(len(later), usable // 4), int(_NOT_LENT * sum(theirs)))
        return planned, max(usable - planned - kept, 0)


def ask(
    plan: PolarPlan, requests: Generator[bytes, bytes, Integers | None]
) -> Generator[Down, Up, Integers | None]:
    """A step's requests, of which the first goes with its plan."""
    reply = Down(polar_plan=plan, bits=next(requests))
    while True:
        message = yield reply
        try:
            reply = Down(bits=requests.send(message.bits))
        except StopIteration as end:
            integers: Integers | None = end.value
            return integers
