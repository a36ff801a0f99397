"""The polar codec's sender: a pilot, a lattice, then whatever bits the server asks for."""

from collections.abc import Callable, Generator

import numpy as np

from sidecode import direct, frontends
from sidecode.chunk import Chunk, Conversation
from sidecode.polar.binning import Binner
from sidecode.polar.pilot import make_pilot
from sidecode.polar.shaped import ShapedChunk
from sidecode_core import cosets, limits
from sidecode_core.binning.blocks import Integers, gather
from sidecode_core.direct.lists import pack_integers
from sidecode_core.errors import ProtocolError
from sidecode_core.lattice import ranks
from sidecode_core.pilot import least_offer
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.polar_pb2 import PolarPlan
from sidecode_core.v1.transfer_pb2 import Down, Up

# Under these, the pilot, the checks and the messages cost more than side data can save.
_LEAST_VALUES = 1500
_LEAST_BYTES, _LEAST_BYTES_IF_FORCED = 400, 40


def encode(chunk: Chunk) -> Conversation:
    forced = chunk.request.codec == "polar"
    may_pay = chunk.header.message.sides and chunk.values.size >= _LEAST_VALUES
    if (
        chunk.request.codec == "direct"
        or chunk.rounds_left < limits.LEAST_POLAR_ROUNDS
        or not (may_pay or (forced and chunk.values.size > 1))
    ):
        yield direct.message(chunk)
        return
    pilot = make_pilot(chunk)
    direct_bytes = least_offer(pilot)
    if direct_bytes < (_LEAST_BYTES_IF_FORCED if forced else _LEAST_BYTES):
        yield direct.message(chunk)
        return

    plan = (yield Up(polar_pilot=pilot)).polar_plan
    if plan.stretch and not pilot.can_shape:
        raise ProtocolError("the plan shapes a chunk that cannot be shaped")
    yield from _shaped(chunk, plan) if plan.stretch else _fixed(chunk, plan, direct_bytes)


def _fixed(chunk: Chunk, first: PolarPlan, direct_bytes: int) -> Conversation:
    """The integers are settled at the start, and so is the seal."""
    front_end = FrontEnd.WAVELET if first.wavelet else FrontEnd.ROUNDING
    lattice, integers, reconstruction = frontends.quantise(chunk, front_end)
    # Then its integers hold next to nothing of the values, or its grid misses most of them.
    if lattice.ByteSize() > 0.9 * direct_bytes or lattice.patches.ByteSize() > direct_bytes / 2:
        yield direct.message(chunk)
        return
    seal, locate = chunk.seal(reconstruction), _locator(chunk, lattice)

    def pick(plan: PolarPlan) -> Integers:
        places = locate(plan)
        picked = np.empty_like(places)
        gather(integers.ravel(), places.view(np.uint32), picked)
        return ranks.convert_to_ranks(lattice, picked)

    reply = yield Up(lattice=lattice, bits=pack_integers(pick(first)), seal=seal)
    while True:
        reply = yield from _answer(Binner(pick(reply.polar_plan)), reply, Up())


def _shaped(chunk: Chunk, first: PolarPlan) -> Conversation:
    grid = ShapedChunk(chunk, first.salt)
    locate = _locator(chunk, grid.lattice)
    integers, _ = grid.quantise(locate(first), first.stretch)
    reply = yield Up(lattice=grid.lattice, bits=pack_integers(integers))
    while True:
        plan = reply.polar_plan
        binner = Binner(*grid.quantise(locate(plan), plan.stretch))
        reply = yield from _answer(binner, reply, Up(seal=grid.seal() if plan.last else None))


def _locator(chunk: Chunk, lattice: Lattice) -> Callable[[PolarPlan], cosets.Places]:
    """What finds the places that a plan names."""
    shape, bands = chunk.values.shape, cosets.bands_of(lattice, chunk.values.ndim)
    gaps = None if lattice.front_end == FrontEnd.WAVELET else chunk.gaps
    return lambda plan: cosets.coded_places(cosets.unpack(plan.cosets, bands, shape), shape, gaps)


def _answer(binner: Binner, request: Down, message: Up) -> Generator[Up, Down, Down]:
    """The rounds of one step. Returns the reply that opens the next."""
    while True:
        message.bits = binner.answer(request.bits)
        request = yield message
        if request.HasField("polar_plan"):
            return request
        message = Up()
