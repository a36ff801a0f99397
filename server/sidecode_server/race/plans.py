"""How many bits to ask for, and when. The sender follows any plan, so all of this is policy."""

import math

import numpy as np

from sidecode_core.race import settings as rules
from sidecode_core.race.candidates import Candidates
from sidecode_core.race.cells import Integers
from sidecode_core.race.course import Course
from sidecode_core.race.prefix import MOST_BITS
from sidecode_core.v1.race_pb2 import RacePlan
from sidecode_server.race.density import Density

# Bits past the first prefix after each wrong guess: one at a time while most blocks are open.
_LADDER = np.array([1, 2, 3, 4, 6, 8, 11, 16, 24, 40, 80])


def make_plan(
    course: Course, candidates: Candidates, density: Density, rounds: int
) -> tuple[RacePlan, Integers]:
    """A plan that ends within `rounds` messages, and each block's first bits."""
    settings, blocks = course.settings, len(candidates.keys)
    if rounds < (1 if settings.no_feedback else 2):
        return RacePlan(whole=True), np.zeros(0, np.int64)
    retries = 0
    if not settings.no_feedback and not settings.WhichOneof("retransmit"):
        # A round trip pays for itself only if enough blocks share it.
        retries = min(rounds - 2, len(_LADDER), max(blocks.bit_length() - 1, 2))
    rungs = _LADDER[: max(retries, 7)]
    chosen = np.arange(1, retries + 1) * (len(rungs) + 1) // (retries + 1) - 1
    plan = RacePlan(steps=np.diff(rungs[chosen], prepend=0).tolist())
    if settings.bins:
        return plan, np.zeros(0, np.int64)

    information = density.information(candidates.noise).sum(axis=1)
    # With retries enough, a wrong guess costs one bit, so it pays to start short.
    margin = -1.5 + 4.5 * max(1 - retries / 6, 0) ** 2 + 4 * settings.no_feedback
    searched = len(course.values) / settings.block * settings.candidates
    least = math.ceil(math.log2(max(searched / rules.MOST_SEARCHED, 1)))
    bits = np.clip(np.rint(information + margin), least, MOST_BITS).astype(np.int64)
    plan.bits = int(bits.min())
    return plan, bits
