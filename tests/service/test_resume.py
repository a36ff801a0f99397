"""Transfers that are cut, repeated or overtaken."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from service.by_hand import Transfer
from service.relay import Relay

import sidecode
from sidecode_core import limits

SOURCE = np.random.default_rng(3).integers(0, 1 << 32, 4 * 4096, np.uint32)  # Four small chunks.


@pytest.mark.usefixtures("small_chunks")
class TestStaging:
    def test_a_cut_transfer_is_unseen_and_resumes_after_a_restart(self, start_server):
        with start_server() as server, sidecode.Admin(server.url) as admin:
            with Transfer(server.address, SOURCE) as cut:
                first = cut.send([0, 1])
            assert admin.arrays() == admin.transfers() == []
            with pytest.raises(sidecode.UnknownNameError):
                admin.get("x")
            staged = server.objects()
        with start_server() as server, sidecode.Admin(server.url) as admin:
            with Transfer(server.address, SOURCE) as again:
                assert again.send(again.chunks)[:2] == first
            assert np.array_equal(admin.get("x"), SOURCE)
            assert set(staged) < set(server.objects())
            assert len(server.objects()) == 4

    def test_staged_chunks_expire_but_not_under_a_running_transfer(self, start_server, eventually):
        with (
            start_server(staging_seconds=0.05, lease_seconds=1) as server,
            Transfer(server.address, SOURCE) as slow,
        ):
            slow.send([0])
            kept = server.objects()
            with Transfer(server.address, SOURCE, name="cut") as cut:
                cut.send([0, 1])
                assert len(server.objects()) == 3
            eventually(lambda: server.objects() == kept)
            slow.send([1, 2, 3])
            with sidecode.Admin(server.url) as admin:
                assert np.array_equal(admin.get("x"), SOURCE)

    def test_a_name_taken_meanwhile_is_refused_at_the_end(self, server, admin):
        with Transfer(server.address, SOURCE) as late:
            late.send([0, 1, 2])
            admin.put("x", [7])
            with pytest.raises(grpc.RpcError):
                late.send([3])
            assert late.failure()[0] == "ALREADY_EXISTS"
        assert admin.get("x").tolist() == [7]
        assert admin.transfers() == []

    @pytest.mark.parametrize("change", ["remove", "replace"])
    def test_a_transfer_keeps_the_side_data_that_it_began_with(
        self, link, admin, field_pair, change
    ):
        source, side = field_pair
        admin.put("side0", side)
        messages = []

        def meddle(line):
            messages.append(line)
            if line.startswith("<-") and sum(seen.startswith("<-") for seen in messages) == 1:
                if change == "remove":
                    admin.remove("side0")
                else:
                    admin.put("side0", [0], replace=True)

        keywords = {"name": "x", "max_error": 0.01, "transfer_id": "key"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(limits, "WAVE_VALUES", 1)  # So that chunks start one after another.
            report = link.send(source, "side0", trace=meddle, **keywords)
            _, undisturbed = sidecode.trial(source, side, **keywords)
        assert report.uplink_bytes == undisturbed.uplink_bytes


def test_a_repeat_gets_the_first_result_even_without_its_side_data(server, link, admin, field_pair):
    source, side = field_pair
    admin.put("side", side)
    keywords = {"name": "x", "max_error": 0.01, "transfer_id": "key", "replace": True}
    first = link.send(source, "side", **keywords)
    admin.remove("side")
    stored = admin.arrays()
    second = link.send(source, "side", **keywords)
    assert (second.distortion, second.decode_seconds) == (first.distortion, first.decode_seconds)
    assert admin.arrays() == stored
    assert len(admin.transfers()) == 1


@pytest.mark.usefixtures("small_chunks")
def test_a_link_retries_a_cut_stream_and_counts_both_attempts(server, admin, eventually):
    source = np.tile(SOURCE, 4)
    with (
        Relay(server.address, stall_after=source.nbytes // 2) as relay,
        sidecode.connect(relay.address) as link,
        ThreadPoolExecutor() as pool,
    ):
        sending = pool.submit(link.send, source, name="x", lossless=True, max_rounds=1)
        eventually(lambda: relay.stalled.is_set() and server.objects())
        relay.cut()
        report = sending.result()
    assert np.array_equal(admin.get("x"), source)
    (record,) = admin.transfers()
    assert report.uplink_bytes > record["uplink_bytes"]


@pytest.mark.usefixtures("small_chunks")
def test_a_dropped_link_is_named_and_a_repeat_sends_only_the_rest(
    server, admin, eventually, monkeypatch
):
    monkeypatch.setattr(limits, "WAVE_VALUES", 4096)  # Chunks go one after another.
    source = np.tile(SOURCE, 4)
    keywords = {"name": "x", "lossless": True, "transfer_id": "key"}
    with (
        Relay(server.address, stall_after=source.nbytes * 3 // 4) as relay,
        sidecode.connect(relay.address, retry_seconds=0) as link,
        ThreadPoolExecutor() as pool,
    ):
        sending = pool.submit(link.send, source, **keywords)
        eventually(relay.stalled.is_set)
        relay.cut()
        with pytest.raises(sidecode.UnavailableError, match="was cut"):
            sending.result()
    with sidecode.connect(server.address) as link:
        assert link.send(source, **keywords).uplink_bytes < source.nbytes / 2
    assert np.array_equal(admin.get("x"), source)


def test_a_link_gives_up_on_a_server_that_has_gone(start_server):
    with start_server() as server:
        link = sidecode.connect(server.address, retry_seconds=0.2)
    lines = []
    with link, pytest.raises(sidecode.UnavailableError, match=server.address):
        link.send([1], lossless=True, trace=lines.append)
    assert sum(line.startswith("->") for line in lines) == 1  # Waiting costs no more encoding.
