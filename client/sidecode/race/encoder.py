"""A chunk through the race: the pilot, then each stage as the server plans it."""

import numpy as np

from sidecode import direct
from sidecode.chunk import Chunk, Conversation
from sidecode.race import pilot
from sidecode.race.deviations import by_width, check_cells
from sidecode.race.exchange import send_indices
from sidecode_core.errors import ProtocolError
from sidecode_core.race.candidates import Candidates, Indices
from sidecode_core.race.cells import Integers
from sidecode_core.race.course import LEAST_NOISE, MOST_NOISE, Course, blocks_of
from sidecode_core.target import Promise
from sidecode_core.v1.race_pb2 import RacePlan
from sidecode_core.v1.transfer_pb2 import Down, Seal, Up

_ATTEMPTS = 12
_MOST_SHRINKING = 0.75  # In one attempt. All of them together stay within the pilot's reach.


class _Races:
    """The races of a chunk, in the order of its stages."""

    def __init__(self, chunk: Chunk, unit: float, steered: bool) -> None:
        present = chunk.present()
        self.deviations = pilot.deviations_of(chunk)
        opening = pilot.make_pilot(chunk, unit, steered, self.deviations)
        self.course = Course(chunk.header, chunk.index, present.size, opening, chunk.request.device)
        self.source = self.course.to_units(present)
        self.results: list[tuple[Candidates, Indices]] = []
        self.seal: Seal | None = None  # Once every value has been raced.
        self._chunk = chunk
        # With the noise settled, all is raced and sealed before the server has a say.
        for positions in self.course.stages[: 1 if self.course.pilot.steered else None]:
            self.run(positions, 1.0)

    def run(self, positions: Integers, noise: float) -> None:
        course, chunk = self.course, self._chunk
        candidates = course.candidates(len(self.results), len(positions), noise)
        own = None
        if self.deviations is not None:
            own = blocks_of(self.deviations[positions], candidates.block, filling=1)
            if not course.settings.candidates:
                check_cells(own)
        winners = candidates.race(blocks_of(self.source[positions], candidates.block), own)
        course.record(positions, candidates.locate(winners), noise)
        self.results.append((candidates, winners))
        if len(self.results) >= len(course.stages):
            values = course.reconstruct_chunk(course.values, chunk.values.shape, chunk.gaps)
            self.seal = chunk.seal(values)

    def unless_missing(self) -> "_Races | None":
        """None if a sealed value would be read as missing. The direct coder can mend that."""
        assert self._chunk.sealed is not None
        return self if self._chunk.strays(self._chunk.sealed) is None else None

    def follow(self, plan: RacePlan) -> None:
        """Race what a server that steers the noise asks for next."""
        stages = self.course.stages
        if not self.course.pilot.steered or len(self.results) > len(stages):
            raise ProtocolError("the server asks for more than the chunk holds")
        if not LEAST_NOISE <= plan.noise <= MOST_NOISE or plan.refine > len(self.source):
            raise ProtocolError("the server's plan is out of range")
        if len(self.results) < len(stages):
            self.run(stages[len(self.results)], plan.noise)
        else:
            self.run(np.arange(plan.refine), plan.noise)


def encode(chunk: Chunk) -> Conversation:
    race = _race_for_noise if chunk.header.target.promise is Promise.NOISE else _race_for_rmse
    races = race(chunk) if chunk.present().size else None
    if races is None:
        yield direct.message(chunk)
        return

    order, message = Down(race_plan=RacePlan(whole=True)), Up(race_pilot=races.course.pilot)
    for stage in range(chunk.rounds_left):
        if stage == len(races.results):
            races.follow(order.race_plan)
        if races.seal is not None:
            message.seal.CopyFrom(races.seal)
            races.seal = None
        order = yield from send_indices(chunk, *races.results[stage], order, message)
        if not order.HasField("race_plan"):
            raise ProtocolError("the server sent no plan for the next stage")
        message = Up()


def _race_for_noise(chunk: Chunk) -> _Races | None:
    """None where the direct coder has to carry the noisy values, to keep them off the marks."""
    pilot.check_noise(chunk)
    races = _Races(chunk, chunk.header.target.figure, steered=False)
    if chunk.header.message.race.candidates:
        for errors in by_width(races.course.values - races.source, races.deviations):
            pilot.check_reached(chunk, errors)
    return races.unless_missing()


def _race_for_rmse(chunk: Chunk) -> _Races | None:
    """None where the direct coder suits the values better."""
    outliers = pilot.unreachable(chunk) | chunk.near_marks()
    if not pilot.is_worth_racing(chunk, outliers):
        return None
    chunk.exclude(outliers)
    if pilot.can_fuse(chunk):
        return _Races(chunk, chunk.header.target.figure, steered=True)
    noise = pilot.first_noise(chunk)
    for _ in range(_ATTEMPTS):
        races = _Races(chunk, noise, steered=False)
        assert races.seal is not None
        if races.seal.error <= 1:
            return races.unless_missing()
        noise *= max(0.99 / races.seal.error, _MOST_SHRINKING)
    if chunk.header.message.race.candidates:
        raise pilot.too_fine(chunk, "some values are far from them all")
    return None
