"""Whole direct messages: their size, the choice among codings, and what damage does."""

import re
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from pcodec import ChunkConfig, standalone

import sidecode
from sidecode import direct, frontends
from sidecode.chunk import Chunk
from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core import gaps
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.lattice_pb2 import Direct, FrontEnd, Lattice, Sparse
from sidecode_core.v1.transfer_pb2 import Up
from sidecode_server.direct import decode
from sidecode_server.in_memory import InMemoryServer
from sidecode_server.slot import Slot


def kinds():
    """Name: values, options, and the body that should carry them."""
    rng = np.random.default_rng(5)
    hills = rng.normal(size=(24, 30)).cumsum(0).cumsum(1)
    holed = np.where(hills > 9, rng.choice([np.nan, np.inf], hills.shape), hills).astype("f4")
    spiked = holed.copy()
    spiked[0, 0] = -3e30
    return {
        "rounding": (holed, {"max_error": 0.3, "front_end": "rounding"}, "modelled"),
        "wavelet": (spiked, {"max_error": 0.9, "front_end": "wavelet"}, "modelled"),
        "low bits": (hills[:6], {"max_error": 1e-9}, "modelled"),
        "levels": (rng.choice(rng.normal(size=3), 700), {"max_error": 1e-5}, "listed"),
        "period": (np.tile(rng.normal(size=61), 30), {"max_error": 0.01}, "repeating"),
        "floats": (rng.choice(rng.lognormal(0, 30, 4), 300), {"lossless": True}, "packed"),
        "tiny": (np.array([1, 2e9, -3], "f4") / 7, {"lossless": True}, "raw"),
    }


KINDS = kinds()


def chunk_of(values, **keywords):
    return Chunk(make_request(values, [], **keywords), 0, values)


def decoded(message, shape, dtype="f4", mask=None):
    header = make_request(np.zeros(shape, dtype), [], lossless=True).manifest.headers[0]
    return decode(Slot(header, 0, shape, gaps=mask), message).agreed


@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_refused_or_changes_nothing(kind):
    values, keywords, body = KINDS[kind]
    (first,) = Sender(values, make_request(values, [], codec="direct", **keywords)).start()
    assert first.direct.WhichOneof("body") == body
    opening = Up(open=first.open, seal=first.seal).SerializeToString()
    payload = Up(direct=first.direct, gaps=first.gaps if first.HasField("gaps") else None)
    whole = payload.SerializeToString()
    expected, _ = sidecode.trial(values, codec="direct", **keywords)
    refusals = 0
    for at in range(len(whole)):
        flips = [whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :] for bits in (1, 0xB4)]
        for damaged in flips:
            server = InMemoryServer([])
            try:
                server.answer(opening + damaged)
            except (ProtocolError, DecodeError):
                refusals += 1
            else:
                assert server.array.tobytes() == expected.tobytes()
    assert refusals > len(whole)


@pytest.mark.parametrize("kind", KINDS)
def test_a_body_cut_short_is_refused(kind):
    values, keywords, body = KINDS[kind]
    (first,) = Sender(values, make_request(values, [], codec="direct", **keywords)).start()
    whole = getattr(first.direct, body)
    for length in range(len(whole) - 1):
        setattr(first.direct, body, whole[:length])
        with pytest.raises(ProtocolError):
            InMemoryServer([]).answer(first.SerializeToString())


@pytest.mark.parametrize(
    "fields",
    [
        {"front_end": 7},
        {"step": np.nan},
        {"step": -1},
        {"nudge": np.inf},
        {"decimals": 400},
        {"shift": 64},
        {"shift": 3},
        {"precision": 99},
        {"levels": [1] * 6},
        {"front_end": 2, "levels": [1]},
        {"front_end": 2, "levels": [3, 0, 0, 0, 0, 0]},
        {"front_end": 2, "levels": [1, 1, 1, 1, 1, 0]},
        {"front_end": 2, "levels": [1, 1, 1, 1, 0, 0], "alone": 7},
        {"front_end": 2, "levels": [1, 1, 1, 1, 0, 0], "alone": 64},
        {"patches": Sparse(count=2**32 - 1)},
        {"patches": Sparse(count=9, values=b"12345")},
        {"patches": Sparse(count=9, positions=b"\x04\xff\xff\x77", values=b"1234")},
        {"nudges": Sparse(count=9, values=b"1")},
    ],
    ids=str,
)
def test_a_lattice_that_lies_is_refused(fields):
    with pytest.raises(ProtocolError):
        decoded(Direct(lattice=Lattice(**fields), modelled=b""), (4,) * 6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i4", "i8"])
def test_junk_decodes_without_a_warning(dtype):
    rng = np.random.default_rng(6)
    for step in (5e-324, 1, 1e308):
        for wavelet in ({}, {"front_end": 2, "levels": [3, 4]}):
            lattice = Lattice(step=step, origin=-(2**63), **wavelet)
            for junk in (rng.bytes(3000), b"\xff" * 3000):
                assert decoded(Direct(lattice=lattice, modelled=junk), (20, 30), dtype).size == 600


def test_the_documented_vectors_decode():
    page = (Path(__file__).parents[2] / "docs/protocol-lattice.md").read_text()
    rows = re.findall(r"^\| (\w+) \| ([\d×]+) \| `(\w+)` \| (.+) \|$", page, re.MULTILINE)
    assert len(rows) >= 6
    for dtype, lengths, digits, listed in rows:
        shape, message = tuple(map(int, lengths.split("×"))), Up.FromString(bytes.fromhex(digits))
        mask = gaps.unpack_mask(message.gaps.mask, shape) if message.HasField("gaps") else None
        values = decoded(message.direct, shape, dtype, mask)
        if mask is not None:
            values[mask] = gaps.unpack_values(message.gaps, mask.sum(), values.dtype)
        assert values.tobytes() == np.array(listed.split()).astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", "f8"])
def test_lossless_is_no_worse_than_pcodec(dtype):
    rng = np.random.default_rng(7)
    walk = np.abs(rng.normal(size=30_000).cumsum()) % 250
    for values in (walk, walk.round(2), rng.lognormal(0, 1, 30_000) % 250):
        typed = values.astype(dtype)
        peer = len(standalone.simple_compress(typed, ChunkConfig(enable_8_bit=True)))
        assert sidecode.trial(typed, lossless=True, codec="direct")[1].uplink_bytes < peer + 100


@pytest.mark.parametrize(("bound", "front_end"), [(0.02, "rounding"), (20, "wavelet")])
def test_the_cheaper_front_end_is_foreseen_and_taken(bound, front_end):
    rng = np.random.default_rng(8)
    values = rng.normal(size=(400, 500)).cumsum(0).cumsum(1).astype("f4")
    sizes = {}
    for code, estimate in frontends.estimates(chunk_of(values, max_error=bound)).sizes.items():
        name = FrontEnd.Name(code).lower()
        sizes[name] = direct.message(chunk_of(values, max_error=bound, front_end=name)).ByteSize()
        assert estimate == pytest.approx(sizes[name], rel=0.2)
    assert direct.message(chunk_of(values, max_error=bound)).ByteSize() == sizes[front_end]
    assert sizes[front_end] == min(sizes.values())


def test_a_resend_of_noise_carries_what_was_sealed():
    values = np.linspace(0, 1, 4000, dtype="f4")
    chunk = chunk_of(values, noise=0.25, seed=1)
    fresh = decoded(direct.message(chunk).direct, values.shape)
    assert np.std(fresh - values) == pytest.approx(0.25, rel=0.05)
    chunk.seal(values[::-1] * 3)
    assert (decoded(direct.message(chunk).direct, values.shape) == values[::-1] * 3).all()
