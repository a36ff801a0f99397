"""Whatever one end makes of the other's bytes: the right array, or a clear error."""

import contextlib

import numpy as np
import pytest
from race.ends import converse, gaussian_pair, rms

from sidecode_core.errors import InputError, LimitError, ProtocolError

SOURCE, SIDE = gaussian_pair(4200)
MODES = [{"rmse": 0.05, "block": 2}, {"rmse": 0.2, "candidates": 300, "bins": 3}]


def setting(path, value, number=0):
    """A hook that sets one field of one message."""

    def hook(at, message):
        if at == number:
            *parents, field = path.split(".")
            for parent in parents:
                message = getattr(message, parent)
            setattr(message, field, value)

    return hook


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("direction", ["on_up", "on_down"])
@pytest.mark.parametrize("seed", range(12))
def test_damaged_bits_never_give_a_wrong_array(mode, direction, seed):
    random = np.random.default_rng(seed)

    def damage(number, message):
        if number == seed // 2 and (bits := bytearray(message.bits)):
            at = random.integers(len(bits))
            bits[at] ^= random.integers(1, 256)
            message.bits = bytes(bits if seed % 2 else bits[:at])

    with contextlib.suppress(ProtocolError):
        result = converse(SOURCE, SIDE, **{direction: damage}, seed=seed, **mode)
        assert rms(result - SOURCE) <= 1.02 * mode["rmse"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("race_pilot.centre", np.nan),
        ("race_pilot.unit", 0),
        ("race_pilot.unit", np.inf),
        ("race_pilot.unit", 0.5),
        ("race_pilot.spread", np.nan),
        ("race_pilot.spread", 1e30),
        ("race_pilot.levels", 2**31),
        ("race_pilot.stride", 1),
        ("open.noise", 0.05),
        ("bits", b""),
        ("bits", b"\xff" * 100_000),
    ],
    ids=lambda each: str(each)[:20],
)
def test_the_server_refuses_a_pilot_that_lies(path, value):
    with pytest.raises(ProtocolError):
        converse(SOURCE, SIDE, on_up=setting(path, value), **MODES[0])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("open.race.block", 0),
        ("open.race.block", 2**31),
        ("open.race.candidates", 2**63),
        ("open.race.bins", 2**63),
        ("open.race.hash_bits", 0),
        ("open.race.hash_bits", 64),
        ("open.race.retransmit_bins", 0),
        ("open.race.fuse", True),
    ],
)
def test_the_server_checks_the_settings_too(path, value):
    with pytest.raises(InputError):
        converse(SOURCE, SIDE, on_up=setting(path, value), **MODES[0])


def test_race_pilot_for_a_lossless_variable_is_rejected():
    with pytest.raises(ProtocolError, match="pilot"):
        converse(SOURCE, SIDE, on_up=setting("open.lossless", True), **MODES[0])


def test_the_server_bounds_its_own_work():
    with pytest.raises(LimitError):
        converse(SOURCE, SIDE, on_up=setting("open.race.candidates", 2**40), **MODES[1])


def test_the_server_plans_enough_bins_to_bound_its_work():
    def check_and_stop(_, reply):
        assert 4200 * 2**40 >> reply.race_plan.bits <= 2**32
        raise InterruptedError

    def claim_more(_, message):
        message.open.race.candidates = 2**40
        message.race_pilot.stride, message.bits = 0, b"\0"

    with pytest.raises(InterruptedError):
        converse(SOURCE, SIDE, claim_more, check_and_stop, rmse=0.2, candidates=300)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("race_plan.noise", 0),
        ("race_plan.noise", np.nan),
        ("race_plan.noise", 1e-30),
        ("race_plan.bits", 2**31),
        ("race_plan.refine", 2**31),
    ],
)
def test_the_sender_refuses_a_plan_that_lies(path, value):
    with pytest.raises(ProtocolError):
        converse(SOURCE, SIDE, on_down=setting(path, value), **MODES[0])
