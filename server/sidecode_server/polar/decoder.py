"""The polar codec's decoder: a plan, then each step predicted, asked for and learnt from."""

from collections.abc import Generator

from sidecode_core import cosets, lattice
from sidecode_core.direct.lists import unpack_integers
from sidecode_core.lattice.grid import INTEGER_LIMIT
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.polar_pb2 import PolarPlan
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.binning import Unbinner
from sidecode_server.models.density import DensityModel
from sidecode_server.models.paired import PairedModel
from sidecode_server.polar import by_row
from sidecode_server.polar.advice import Advice
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.assembly import FixedAssembly, ShapedAssembly
from sidecode_server.polar.effort import effort_for
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.model import Model
from sidecode_server.polar.planner import Plan, make_plan
from sidecode_server.polar.predictors import lay_out
from sidecode_server.polar.rounds import Rounds, ask
from sidecode_server.polar.schedule import size_of
from sidecode_server.polar.stages import make_stages
from sidecode_server.slot import Decoding, Slot


def decode(slot: Slot, first: Up) -> Decoding:
    if isinstance(slot.model, PairedModel) and (density := slot.model.density(slot)):
        return (yield from by_row.decode(slot, first, density))
    advice = Advice(effort_for(slot.header.size))
    if isinstance(slot.model, DensityModel):
        advice = slot.model.advise(slot)
    effort, pilot = advice.effort, first.polar_pilot
    alignment = Alignment(slot, pilot, effort.predictors)
    plan = make_plan(slot, pilot, alignment, effort, advice.forecast(pilot, alignment))
    if plan is None:
        return None
    assembly = ShapedAssembly(slot) if plan.shaped else FixedAssembly(slot)
    base = [] if plan.wavelet else plan.levels.base()
    numbers = cosets.pack((0, coset) for coset in base)
    opening = PolarPlan(
        cosets=numbers, wavelet=plan.wavelet, stretch=assembly.stretch, salt=assembly.salt
    )
    message = yield Down(polar_plan=opening)

    grid = message.lattice
    lattice.check(grid, slot.shape)
    if (grid.front_end == FrontEnd.WAVELET) != plan.wavelet:
        return None
    if isinstance(assembly, FixedAssembly):
        assembly.set_lattice(grid)
    slot.outcome.front_end = grid.front_end
    slot.outcome.uplink_bits += 8 * (pilot.ByteSize() + grid.ByteSize() + len(message.bits))
    gaps, linked = (None, False) if plan.wavelet else (slot.gaps, len(base) > 1)
    fields = Fields(slot.shape, len(alignment.chosen), gaps, linked)
    predictors = lay_out(alignment, slot.sides, grid, assembly.unit, fields)
    model, unbinner = make_stages(slot.device, fields, predictors, effort)
    places = cosets.coded_places(base, slot.shape, gaps)
    integers = unpack_integers(message.bits, places.size).clip(-INTEGER_LIMIT, INTEGER_LIMIT)
    model.begin(base, assembly.accept(places, integers))
    advice.begin(model, grid, assembly.unit)
    del alignment, fields, predictors, slot.sides[:]

    whole = yield from _steps(slot, plan, grid, model, advice, assembly, unbinner)
    unbinner.count_into(slot.outcome)
    return assembly.finish(grid) if whole else None


def _steps(
    slot: Slot,
    plan: Plan,
    grid: Lattice,
    model: Model,
    advice: Advice,
    assembly: FixedAssembly | ShapedAssembly,
    unbinner: Unbinner,
) -> Generator[Down, Up, bool]:
    """Whether every step was decoded in the rounds allowed, and was worth going on from."""
    schedule = plan.schedule(grid)
    rounds = Rounds([size_of(step, slot.shape) for step in schedule.steps(None)])
    for parts in schedule.steps(model.fields):
        if not model.missing:
            break
        if not (step := [part for part in parts if part.coset.size(slot.shape)]):
            continue
        width = assembly.width
        places, beliefs = model.predict(step, width)
        last = places.size == model.missing
        if last:
            model.fields.release()
        planned, spare = rounds.allot(size_of(step, slot.shape), slot.rounds_left, last)
        if not places.size:  # All gaps.
            model.learn(beliefs.means[0], width)
            continue
        numbers = cosets.pack((part.band, part.within_band) for part in step)
        opening = PolarPlan(
            cosets=numbers, stretch=assembly.stretch, last=last and bool(assembly.stretch)
        )
        beliefs, seed = assembly.prepare(advice.revise(places, beliefs, width))
        requests = unbinner.decode(beliefs, planned, spare=spare, shaped_seed=seed)
        del beliefs  # They are the largest thing that would wait through the rounds.
        spent = unbinner.uplink_bits
        if (integers := (yield from ask(opening, requests))) is None:
            return False
        values = assembly.accept(places, integers)
        advice.learn(values / width, last)
        if last:
            break
        if plan.is_failing(places.size, unbinner.uplink_bits - spent, model.missing - places.size):
            return False
        model.learn(values, width)
    return True
