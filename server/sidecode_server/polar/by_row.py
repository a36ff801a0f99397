"""The polar codec under a model of rows: no neighbours, and the model's beliefs as they are."""

import numpy as np

from sidecode_core import cosets, lattice
from sidecode_core.cosets import Coset
from sidecode_core.direct.lists import unpack_integers
from sidecode_core.lattice.grid import INTEGER_LIMIT
from sidecode_core.v1.lattice_pb2 import FrontEnd
from sidecode_core.v1.polar_pb2 import PolarPlan
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.beliefs import code_length
from sidecode_server.binning import Unbinner
from sidecode_server.models.paired import MOST_TURNS, RowDensity
from sidecode_server.polar.assembly import FixedAssembly
from sidecode_server.polar.effort import effort_for
from sidecode_server.polar.rounds import Rounds, ask
from sidecode_server.slot import Decoding, Slot

_AUDITED = 32  # Values that come plainly, to show whether the model is of any use.
_MOST_SURPRISE = 1.5, 3.0  # For each of those: a factor on the direct coder's bits, and more bits.
_LEAST_ROUNDS_PER_TURN = 5


def decode(slot: Slot, first: Up, density: RowDensity) -> Decoding:
    if not first.polar_pilot.HasField("rounding_bytes"):
        return None
    turns = _turns(slot, density.chained)
    splits = [turn.split(turn.size(slot.shape) * len(turns) // _AUDITED | 1) for turn in turns]
    base, steps = (list(each) for each in zip(*splits, strict=True))
    message = yield Down(polar_plan=_plan(base))

    grid, outcome = message.lattice, slot.outcome
    lattice.check(grid, slot.shape)
    if grid.front_end == FrontEnd.WAVELET:
        return None
    outcome.front_end = grid.front_end
    outcome.uplink_bits += 8 * (first.polar_pilot.ByteSize() + grid.ByteSize() + len(message.bits))
    assembly, decoded = FixedAssembly(slot), np.full(slot.shape, np.nan)
    assembly.set_lattice(grid)
    places = cosets.coded_places(base, slot.shape, slot.gaps)
    integers = unpack_integers(message.bits, places.size).clip(-INTEGER_LIMIT, INTEGER_LIMIT)
    assembly.accept(places, integers)
    expected = density.expect(decoded)
    factor, margin = _MOST_SURPRISE
    bearable = factor * 8 * first.polar_pilot.rounding_bytes / max(slot.present, 1) + margin
    beliefs = assembly.prepare(expected.beliefs(grid, places)).beliefs
    if code_length(beliefs, integers) > bearable * places.size:
        return None

    unbinner = Unbinner(effort_for(slot.header.size).binning)
    rounds = Rounds([step.size(slot.shape) for step in steps])
    for turn, step in zip(turns, steps, strict=True):
        last = step is steps[-1]
        planned, spare = rounds.allot(step.size(slot.shape), slot.rounds_left, last)
        if (places := cosets.coded_places([step], slot.shape, slot.gaps)).size:
            beliefs = assembly.prepare(expected.beliefs(grid, places)).beliefs
            requests = unbinner.decode(beliefs, planned, spare=spare)
            if (found := (yield from ask(_plan([step]), requests))) is None:
                return None
            assembly.accept(places, found)
        if not last:
            places = cosets.coded_places([turn], slot.shape, slot.gaps)
            decoded.ravel()[places] = assembly.finish(grid).agreed.ravel()[places]
            expected = density.expect(decoded)
    unbinner.count_into(outcome)
    return assembly.finish(grid)


def _turns(slot: Slot, chained: bool) -> list[Coset]:
    """A table's columns one after another, if each helps with the next. Otherwise all at once."""
    count = min(slot.shape[-1], MOST_TURNS)
    if chained and len(slot.shape) == 2 and count * _LEAST_ROUNDS_PER_TURN <= slot.rounds_left:
        return [Coset((0, column), (1, count)) for column in range(count)]
    return [Coset((0,) * len(slot.shape), (1,) * len(slot.shape))]


def _plan(step: list[Coset]) -> PolarPlan:
    return PolarPlan(cosets=cosets.pack((0, coset) for coset in step))
