"""The code against docs/protocol-polar.md: its vectors, and a plain reading of it."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from polar import oracle
from polar.ends import BOUND, converse, rough_pair

from sidecode_core import cosets, pilot, shaped
from sidecode_core.direct.lists import unpack_integers
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

PAGE = (Path(__file__).parents[2] / "docs" / "protocol-polar.md").read_text(encoding="utf-8")
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])


def places(numbers, shape, lattice):
    step = cosets.unpack(numbers, cosets.bands_of(lattice, len(shape)), shape)
    return cosets.coded_places(step, shape, None).tolist()


def test_the_printed_pilot():
    printed = VECTORS["pilot"]
    assert pilot.places(printed["size"], 5).tolist() == printed["places"]
    for each in VECTORS["details"]:
        values = np.arange(math.prod(each["shape"])).reshape(each["shape"]) ** 2 % 23.0
        found = pilot.details(values, pilot.places(values.size, 5), each["octave"])
        assert found.tolist() == each["details"] == oracle.details(values, 5, each["octave"])


@pytest.mark.parametrize("listing", [places, oracle.places])
def test_the_printed_plans(listing):
    for each in VECTORS["plans"]:
        front_end = FrontEnd.WAVELET if each["levels"] else FrontEnd.ROUNDING
        lattice = Lattice(front_end=front_end, levels=each["levels"])
        assert listing(each["cosets"], tuple(each["shape"]), lattice) == each["places"]


def test_the_printed_dither_and_shaped_values():
    given, printed = VECTORS["dither"], VECTORS["shaped"]
    arguments = (given["key"], given["chunk"], given["plan"], len(given["offsets"]))
    seed, offsets = shaped.dither(*arguments)
    assert (seed, (offsets * 2**16).tolist()) == (given["seed"], given["offsets"])
    assert oracle.dither(*arguments) == (given["seed"], given["offsets"])
    lattice = Lattice(step=printed["step"], origin=printed["origin"])
    points = (printed["integers"] - offsets[:4]) * printed["stretch"]
    values = shaped.values_of(lattice, points, np.dtype("f4"))
    assert values.tolist() == np.float32(printed["values"]).tolist()


def test_any_coset_that_is_accepted_follows_the_page():
    random, accepted = np.random.default_rng(0), 0
    for _ in range(600):
        shape = tuple(random.integers(1, 12, random.integers(1, 4)).tolist())
        every, skip = random.choice([1, 1, 2, 7, 2**32 - 1]), random.choice([0, 1, 2, 5, 2**32 - 1])
        starts, strides = (
            random.integers(0, 3, len(shape)),
            random.choice([1, 2, 3, 2**31], len(shape)),
        )
        numbers = np.r_[4 ** (2 + len(shape)) - 1, 0, 1, every, skip, starts, strides].tolist()
        if (starts >= shape).any():
            with pytest.raises(ProtocolError):
                places(numbers, shape, Lattice())
        else:
            assert places(numbers, shape, Lattice()) == oracle.places(numbers, shape, Lattice())
            accepted += 1
    assert accepted > 300


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
def test_a_real_conversation_follows_the_page(fast, front_end):
    source, side = rough_pair((37, 5, 41))
    source[3:9, 2] = side[3:9, 2] = np.nan
    keywords = {"max_error": BOUND, "front_end": front_end, "codec": "polar"}
    _, messages = converse(source, [side], **keywords)
    told = messages[0].polar_pilot
    details = np.nan_to_num(oracle.details(source, told.count, told.octave)) / 2**told.exponent
    assert unpack_integers(told.details, told.count).tolist() == np.rint(details).tolist()

    lattice = next(up.lattice for up in messages[::2] if up.HasField("lattice"))
    steps = (
        oracle.places(down.polar_plan.cosets, source.shape, lattice) for down in messages[1::2]
    )
    assert sorted(place for step in steps for place in step) == list(range(source.size))


def test_a_shaped_base_follows_the_page(fast):
    source, side = rough_pair((130, 130))
    _, (_, first, answer, *rest) = converse(source, [side], rmse=BOUND)
    plan, lattice = first.polar_plan, answer.lattice
    base = source.ravel()[oracle.places(plan.cosets, source.shape, lattice)]
    _, offsets = oracle.dither(1 ^ plan.salt, 0, 0, base.size)
    integers = unpack_integers(answer.bits, base.size)
    errors = oracle.shaped_values(integers, offsets, plan.stretch, lattice) - base
    assert np.abs(errors).max() <= 0.501 * plan.stretch * BOUND
    (last,) = (at for at in range(0, len(rest), 2) if rest[at].polar_plan.last)
    assert rest[last + 1].HasField("seal")
