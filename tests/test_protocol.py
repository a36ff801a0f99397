"""What every codec shares, against docs/protocol.md."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from sidecode_core import chunks, limits, parts
from sidecode_core.errors import ProtocolError
from sidecode_core.manifest import Manifest
from sidecode_core.v1.lattice_pb2 import Direct
from sidecode_core.v1.transfer_pb2 import FLOAT32, Down, Open, Up
from sidecode_server.in_memory import InMemoryServer

PAGE = (Path(__file__).parents[1] / "docs" / "protocol.md").read_text(encoding="utf-8")
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
TRANSFER = bytes.fromhex(VECTORS["transfer"])


def manifest_for(shape, max_rounds=0):
    return Manifest(
        Open(version=2, name="a", dtype=FLOAT32, shape=shape, rmse=1, max_rounds=max_rounds)
    )


@pytest.mark.parametrize("cut", VECTORS["cuts"])
def test_the_printed_cuts(cut):
    manifest = manifest_for(cut["shape"], cut["max_rounds"])
    (header,) = manifest.headers
    assert len(header.boxes) == cut["chunks"]
    assert [[span.start, span.stop] for span in header.boxes[1]] == cut["second"]
    assert (header.rounds, manifest.lanes) == (cut["rounds"], cut["lanes"])


def test_the_printed_transfer():
    server = InMemoryServer([])
    reply = Down.FromString(server.answer(TRANSFER))
    assert Up.FromString(TRANSFER).seal.digest.hex() == VECTORS["digest"]
    assert server.array.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert reply.outcome.uplink_bytes == server.summary.uplink_bytes == len(TRANSFER)


@pytest.mark.parametrize(
    "alter",
    [
        lambda up: setattr(up.direct, "raw", bytes(12)),
        lambda up: setattr(up.open, "name", "pram"),
        lambda up: setattr(up.open, "rmse", 0.5),
        lambda up: up.open.shape.reverse(),
    ],
    ids=["values", "name", "target", "shape"],
)
def test_the_digest_covers_the_values_and_the_header(alter):
    message, server = Up.FromString(TRANSFER), InMemoryServer([])
    alter(message)
    with pytest.raises(ProtocolError, match="digest"):
        server.answer(message.SerializeToString())
    assert server.summary is None


def test_a_front_end_that_does_not_exist_is_refused():
    message, server = Up.FromString(TRANSFER), InMemoryServer([])
    message.direct.lattice.front_end = 4
    with pytest.raises(ProtocolError, match="front end"):
        server.answer(message.SerializeToString())
    assert server.summary is None


def test_chunks_cover_any_shape_once():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape, most = tuple(rng.integers(1, 12, rng.integers(0, 5))), rng.integers(1, 300)
        covered = np.zeros(shape, int)
        for box in chunks.cut(shape, most):
            assert 0 < covered[box].size <= most
            covered[box] += 1
        assert (covered == 1).all()


@pytest.mark.parametrize("millions", [0.001, 15.9, 16, 16.1, 33, 100, 1000])
@pytest.mark.parametrize("max_rounds", [0, 1, 5, 200])
def test_no_lane_can_outlast_the_round_trips_allowed(millions, max_rounds):
    manifest = manifest_for([int(millions * 1e6)], max_rounds)
    longest_lane = -(-len(manifest.chunks) // manifest.lanes)
    most = longest_lane * manifest.headers[0].rounds
    assert most <= min(max_rounds or np.inf, 64 * max(millions / 16, 1))


class TestParts:
    @pytest.fixture
    def message(self, monkeypatch):
        monkeypatch.setattr(limits, "PART_BYTES", 100)
        return Up(open=Open(version=2), chunk=3, direct=Direct(raw=bytes(range(250))))

    def test_they_join_up_and_are_all_counted(self, message):
        pieces, joiner = list(parts.split(message)), parts.Joiner()
        *early, (whole, size) = map(joiner.add, pieces)
        assert early == [None, None]
        assert [piece.HasField("open") for piece in pieces] == [True, False, False]
        assert (whole.chunk, whole.direct) == (3, message.direct)
        assert size == sum(piece.ByteSize() for piece in pieces)

    def test_nothing_may_come_between_them(self, message):
        joiner = parts.Joiner()
        joiner.add(next(parts.split(message)))
        with pytest.raises(ProtocolError, match="interrupted"):
            joiner.add(Up(chunk=1))
