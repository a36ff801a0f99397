"""A chunk from the race: the pilot, a planned stage for each level, and a refinement if need be."""

import math
from collections.abc import Generator

import numpy as np

from sidecode_core.errors import ProtocolError
from sidecode_core.race import settings as rules
from sidecode_core.race.candidates import Candidates
from sidecode_core.race.cells import Integers
from sidecode_core.race.course import Course
from sidecode_core.race.prefix import MOST_BITS, Prefix
from sidecode_core.race.range_coder import Writer
from sidecode_core.v1.race_pb2 import RacePlan
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.race.density import Density
from sidecode_server.race.exchange import receive_indices
from sidecode_server.race.fusion import REFINING_NOISE, Fusion
from sidecode_server.race.models import make_model
from sidecode_server.race.plans import make_plan
from sidecode_server.slot import Decoded, Decoding, Slot


def decode(slot: Slot, first: Up) -> Decoding:
    header, settings = slot.header, slot.header.message.race
    rules.check(settings, header.target, header.dtype)
    rules.check_work(settings, slot.present)
    course = Course(header, slot.index, slot.present, first.race_pilot, slot.device)
    steered = course.pilot.steered
    if not slot.present or (steered and course.pilot.unit != header.target.figure):
        raise ProtocolError("the race's pilot does not fit the chunk")
    model = make_model(slot, course)
    fusion = Fusion(course)
    stages = _Stages(slot, course)

    yield from stages.receive_pilot(first)
    for stage, positions in enumerate(course.stages[1:], 1):
        if not slot.rounds_left:
            return None
        predicted = model.predict(positions).within(course.reach)
        density = fusion.calibrated(predicted)
        plan = RacePlan(noise=fusion.noise_for(density) if steered else 0)
        if density.information(plan.noise or 1).mean() > 8 * header.dtype.itemsize:
            return None  # The values themselves are shorter.
        # Where the server steers, some rounds are held back for refining.
        rounds = round(slot.rounds_left / (len(course.stages) - stage + 0.75 * steered))
        yield from stages.receive(positions, density, plan, max(rounds, 1))
        fusion.learn(positions, predicted)

    everywhere = np.arange(slot.present)
    estimate = fusion.estimate(everywhere) if steered or settings.fuse else None
    if steered and estimate and not estimate.meets_target() and slot.rounds_left:
        run, density = fusion.refine(estimate)
        plan = RacePlan(noise=REFINING_NOISE, refine=len(run))
        yield from stages.receive(run, density, plan, slot.rounds_left)
        estimate = fusion.estimate(everywhere)

    agreed = course.reconstruct_chunk(course.values, slot.shape, slot.gaps)
    decoded = Decoded(agreed, may_differ=rules.may_differ(settings))
    if estimate is not None:
        if steered and not estimate.meets_target():
            return None
        decoded.fused = course.reconstruct_chunk(estimate.values, slot.shape, slot.gaps)
        decoded.fused_error = math.sqrt(max(estimate.errors.mean(), 0))
    return decoded


class _Stages:
    """Receives one stage after another into the course."""

    def __init__(self, slot: Slot, course: Course) -> None:
        self._count = 0
        self._slot = slot
        self._course = course

    def receive_pilot(self, message: Up) -> Generator[Down, Up, None]:
        course, nothing = self._course, np.zeros(0)
        candidates = course.candidates(0, len(course.stages[0]), 1.0)
        prefix = Prefix(course.settings, candidates, RacePlan(whole=True), nothing.astype(np.int64))
        yield from self._exchange(
            course.stages[0], candidates, prefix, Density(nothing, nothing), message
        )

    def receive(
        self, positions: Integers, density: Density, plan: RacePlan, rounds: int
    ) -> Generator[Down, Up, None]:
        course, outcome = self._course, self._slot.outcome
        candidates = course.candidates(self._count, len(positions), plan.noise or 1.0)
        density = density.in_blocks(candidates.block)
        prefixes, first_bits = make_plan(course, candidates, density, rounds)
        plan.MergeFrom(prefixes)
        order = Down(race_plan=plan)
        if first_bits.size:
            writer = Writer()
            writer.counts(first_bits - plan.bits, MOST_BITS)
            order.bits = writer.finish()
        outcome.downlink_bits += 8 * len(order.bits)
        outcome.blocks += len(candidates.keys)
        prefix = Prefix(course.settings, candidates, plan, first_bits)
        yield from self._exchange(positions, candidates, prefix, density, (yield order))

    def _exchange(
        self,
        positions: Integers,
        candidates: Candidates,
        prefix: Prefix,
        density: Density,
        message: Up,
    ) -> Generator[Down, Up, None]:
        found = yield from receive_indices(candidates, prefix, density, message, self._slot.outcome)
        self._course.record(positions, candidates.locate(found), candidates.noise)
        self._count += 1
