"""Whatever one end gets wrong, the other refuses it or the result is right."""

import contextlib
import dataclasses
import math

import numpy as np
import pytest
from polar.ends import BOUND, converse, rough_pair, send

from sidecode import ProtocolError
from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core import cosets
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_core.v1.polar_pb2 import PolarPlan
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server.polar import assembly
from sidecode_server.polar.model import Model

pytestmark = pytest.mark.usefixtures("fast")

MOST = 2**32 - 1
ALL = 255  # The mask of an entry that gives each of its numbers, for two axes.
MODES = {
    "rounding": ((50, 60), {"max_error": BOUND, "front_end": "rounding"}),
    "wavelet": ((50, 60), {"max_error": BOUND, "front_end": "wavelet"}),
    "shaped": ((128, 130), {"rmse": BOUND, "front_end": "rounding"}),
}
every_mode = pytest.mark.parametrize("mode", MODES)


def run(mode, **hands):
    shape, keywords = MODES[mode]
    source, side = rough_pair(shape)
    return converse(source, [side], codec="polar", max_rounds=14, **keywords, **hands)


def lie(turn, part, field, value):
    """Sets a field of one message. A function is given the honest value."""

    def hand(at, message):
        if at == turn:
            owner = getattr(message, part) if part else message
            told = value(getattr(owner, field)) if callable(value) else value
            owner.ClearField(field)
            owner.MergeFrom(type(owner)(**{field: told}))

    return hand


def survive(mode, direction, turn, part, lies):
    for field, values in lies.items():
        for value in values:
            with contextlib.suppress(ProtocolError):
                run(mode, **{direction: lie(turn, part, field, value)})


DAMAGED = (
    b"",
    b"\xff" * 999,
    lambda honest: honest[: len(honest) // 2],
    lambda honest: honest[:2] + bytes(byte ^ 16 for byte in honest[2:3]) + honest[3:],
)


@every_mode
def test_a_lying_pilot(mode):
    lies = {
        "count": (0, 1, 2, 1024, MOST),
        "octave": (2, MOST),
        "exponent": (-1100, -40, 40, 1100, 2**31 - 1),
        "details": DAMAGED,
        "rounding_bytes": (None, 0, MOST),
        "wavelet_bytes": (None, 0, MOST),
        "can_shape": (lambda honest: not honest,),
    }
    survive(mode, "up", 0, "polar_pilot", lies)


@every_mode
def test_a_lying_lattice_or_base(mode):
    lies = {
        "front_end": (0, 1, 2, 7),
        "step": (0, 5e-324, 1.7e308, -1, math.nan),
        "decimals": (22, MOST),
        "origin": (2**63 - 1, -(2**63)),
        "shift": (40, MOST),
        "levels": ([], [0, 0], [6, 0], [6, 6], [MOST, 1]),
        "alone": (1, 3, MOST),
    }
    survive(mode, "up", 1, "lattice", lies)
    survive(mode, "up", 1, None, {"bits": DAMAGED, "lattice": [None]})


@every_mode
def test_a_damaged_answer(mode):
    for turn in (2, 5):
        survive(mode, "up", turn, None, {"bits": DAMAGED})


@every_mode
def test_a_lying_plan(mode):
    lies = {
        "cosets": (
            [],
            lambda honest: honest[:-1],
            lambda honest: [*honest, *honest],
            [ALL, 0, 1, 1, 0, 0, 0, 1, 1],
            [ALL, 0, 1, MOST, MOST, 0, 0, MOST, MOST],
            [ALL, 0, 1, 1, 1, 0, 0, 1, 1],
        ),
        "wavelet": (lambda honest: not honest,),
        "stretch": (0, 1, 16, -1, math.inf, math.nan),
        "last": (True,),
    }
    for turn in (0, 1):
        survive(mode, "down", turn, "polar_plan", lies)
        survive(mode, "down", turn, None, {"polar_plan": [None], "bits": DAMAGED})


@pytest.mark.parametrize(
    "numbers",
    [
        [256, 0],
        [ALL, 0, 1, 1, 0, 0, 0, 1],
        [ALL, 0, 1, 0, 0, 0, 0, 1, 1],
        [ALL, 0, 1, 1, 0, 0, 0, 1, 0],
        [ALL, 1, 1, 1, 0, 0, 0, 1, 1],
        [ALL, 0, 0, 1, 0, 0, 0, 1, 1],
        [ALL, 0, 1, 1, 0, 0, 2000, 1, 1],
        [ALL, 0, 1, MOST, 0, 0, 0, 1, 1] * 2,
        [ALL, 0, 1, 1, 0, 0, 0, MOST, MOST] * (2**14 + 1),
    ],
    ids=[
        "wide mask",
        "cut",
        "every 0",
        "stride 0",
        "no such band",
        "no band",
        "empty",
        "overlap",
        "too many",
    ],
)
def test_cosets_that_are_malformed_or_slow_to_list_are_refused(numbers):
    with pytest.raises(ProtocolError):
        cosets.unpack(numbers, cosets.bands_of(Lattice(), 2), (2000, 2000))


def test_a_sender_stops_when_the_server_goes_past_max_rounds():
    source, _ = rough_pair((50, 60))
    sender = Sender(source, make_request(source, ["side"], max_error=BOUND, max_rounds=14))
    plan = PolarPlan(cosets=[ALL, 0, 1, 1, 0, 0, 0, 9, 9])
    for_nothing = Down(polar_plan=plan, bits=bytes([10 | 1 << 5]))
    sent = [*sender.start()]
    for _ in range(13):
        sent += sender.receive(for_nothing)
    assert len(sent) == 14
    with pytest.raises(ProtocolError, match="round trips"):
        list(sender.receive(for_nothing))


@every_mode
def test_a_wrong_digest_leads_to_a_resend(mode):
    def spoil(_, message):
        if message.HasField("seal") and not message.HasField("direct"):
            message.seal.digest = bytes(16)

    server, messages = run(mode, up=spoil)
    assert messages[-3].send_direct
    assert server.summary.codec == "direct"
    assert 4 < server.summary.round_trips <= 14


def test_a_wrongly_decoded_integer_leads_to_a_resend(monkeypatch):
    accept = assembly.FixedAssembly.accept

    def misread(self, places, integers):
        return accept(self, places, integers + (places == 1234))

    monkeypatch.setattr(assembly.FixedAssembly, "accept", misread)
    assert run("rounding")[0].summary.codec == "direct"


@every_mode
@pytest.mark.parametrize(("shift", "factor"), [(0.01, 1), (3, 1), (0, 0.02), (1e5, 1)])
def test_a_nudged_model_costs_only_bytes(monkeypatch, mode, shift, factor):
    predict = Model.predict

    def nudged(*arguments):
        places, beliefs = predict(*arguments)
        means, scales = beliefs.means + np.float32(shift), beliefs.scales * np.float32(factor)
        return places, dataclasses.replace(beliefs, means=means, scales=scales)

    monkeypatch.setattr(Model, "predict", nudged)
    shape, keywords = MODES[mode]
    source, side = rough_pair(shape)
    assert send(source, [side], max_rounds=20, **keywords).round_trips <= 20
