"""A server with more to do than it takes at once, and one that is told to stop."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service.by_hand import Stream, Transfer

import sidecode
from benchmarks import crowd
from sidecode_core import errors
from sidecode_core.v1.race_pb2 import RacePilot, RaceSettings
from sidecode_core.v1.transfer_pb2 import FLOAT32, Open, Up

TWO_CHUNKS = np.arange(2 * 4096, dtype=np.int16)


def metric(server, name):
    return server.server.metrics.registry.get_sample_value(f"sidecode_{name}")


def refusals(server):
    registry = server.server.metrics.registry
    return registry.get_sample_value("sidecode_streams_total", {"status": "ABORTED"}) or 0


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("limit", [{"max_streams": 1}, {"max_transfers": 1}, {"max_values": 4096}])
def test_a_busy_server_says_so_and_the_sender_waits(start_server, eventually, limit):
    with (
        start_server(**limit) as server,
        sidecode.Admin(server.url) as admin,
        sidecode.connect(server.address, retry_seconds=0) as hasty,
        sidecode.connect(server.address) as patient,
        ThreadPoolExecutor() as threads,
        Transfer(server.address, TWO_CHUNKS) as first,
    ):
        first.send([0])
        with pytest.raises(errors.BusyError, match="busy"):
            hasty.send([1], name="hasty", lossless=True)
        waiting = threads.submit(patient.send, [2], name="patient", lossless=True)
        eventually(lambda: refusals(server) >= 3)
        first.send([1])
        waiting.result()
        assert [record["name"] for record in admin.transfers()] == ["patient", "x"]
        eventually(lambda: metric(server, "open_streams") == 0)
        assert metric(server, "values_in_flight") == metric(server, "open_transfers") == 0


def test_a_message_in_parts_counts_whatever_shape_it_claims(start_server):
    opening = Open(version=2, name="y", dtype=FLOAT32, shape=[1], lossless=True)
    with (
        start_server(max_values=10_000) as server,
        Stream(server.address) as first,
        Stream(server.address) as second,
    ):
        first.write(Up(open=opening, resume=True))
        next(first.replies)
        second.write(Up(open=opening, part=bytes(1 << 20), more=True))
        assert second.failure()[0] == "ABORTED"


def test_a_race_that_asks_for_too_much_work_is_refused(server):
    race = RaceSettings(block=1, candidates=1 << 40, bins=2)
    opening = Open(version=2, name="x", dtype=FLOAT32, shape=[100], noise=1, race=race)
    with Stream(server.address) as stream:
        stream.write(Up(open=opening, race_pilot=RacePilot(unit=1, spread=1)))
        status, words = stream.failure()
    assert (status, "use more bins" in words) == ("RESOURCE_EXHAUSTED", True)


@pytest.mark.usefixtures("small_chunks")
def test_a_drain_finishes_what_has_begun_and_ends_what_has_not(start_server, eventually):
    with contextlib.ExitStack() as running:
        server = running.enter_context(start_server(drain_seconds=300))
        with Transfer(server.address, TWO_CHUNKS) as begun, Stream(server.address) as silent:
            begun.send([0])
            eventually(lambda: metric(server, "open_streams") == 2)
            stopping = threading.Thread(target=running.pop_all().close)
            stopping.start()
            assert silent.failure() == ("UNAVAILABLE", "the server is stopping")
            begun.send([1])
        stopping.join()
    with start_server() as server, sidecode.Admin(server.url) as admin:
        assert np.array_equal(admin.get("x"), TWO_CHUNKS)


def test_a_resting_feed_holds_no_slot_and_outlives_an_idle_close(start_server, eventually):
    frames = np.arange(12.0).reshape(3, 4)
    with (
        start_server(max_transfers=1, idle_seconds=2) as server,
        sidecode.Admin(server.url) as admin,
        sidecode.connect(server.address, retry_seconds=0) as link,
        link.stream("feed", lossless=True) as stream,
    ):
        stream.send(frames[0])
        link.send([1], name="other", lossless=True)
        stream.send(frames[1])
        eventually(lambda: metric(server, "open_streams") == 0)
        stream.send(frames[2])
        assert np.array_equal(admin.get("feed"), frames)


def test_a_resting_feed_does_not_hold_up_a_drain_and_goes_on_after_it(start_server):
    frames = np.arange(8.0).reshape(2, 4)
    with contextlib.ExitStack() as sender:
        with start_server(drain_seconds=3600, idle_seconds=3600) as server:
            link = sender.enter_context(sidecode.connect(server.address))
            stream = sender.enter_context(link.stream("feed", lossless=True))
            stream.send(frames[0])
        with start_server(grpc=server.server.grpc_address) as back:
            stream.send(frames[1])
            assert np.array_equal(sidecode.Admin(back.url).get("feed"), frames)


def test_two_hundred_senders_all_finish_correctly():
    results = crowd.run(senders=200, seconds=0, single_seconds=0, width=24)
    assert (results["crowd"]["transfers"], results["crowd"]["wrong"]) == (200, 0)
