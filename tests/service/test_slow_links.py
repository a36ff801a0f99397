"""Links that are slow but alive, and links that are dead. Timers are scaled down together."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from service.relay import Relay

import sidecode
from benchmarks.link import LinkProfile, emulate_link
from sidecode_core import errors, network
from sidecode_server.service.certificates import write_certificates

TIME_SCALE = 150


@pytest.fixture
def scaled_keepalive(monkeypatch):
    monkeypatch.setattr(network, "KEEPALIVE_MS", network.KEEPALIVE_MS // TIME_SCALE)


@pytest.mark.usefixtures("scaled_keepalive")
def test_two_mib_message_survives_a_link_of_four_kb_per_second(start_server):
    values = np.random.default_rng(0).integers(1 << 63, size=1 << 18, dtype=np.uint64) * 2
    values ^= values >> 63
    profile = LinkProfile(0.6 / TIME_SCALE, 8 * 4000 * TIME_SCALE)
    with (
        start_server() as server,
        emulate_link(server.address, profile) as address,
        sidecode.connect(address, retry_seconds=0) as link,
        sidecode.Admin(server.url) as admin,
    ):
        start_time = time.monotonic()
        report = link.send(values, lossless=True)
        assert time.monotonic() - start_time > 8 * network.KEEPALIVE_MS / 1000
        assert 2_000_000 < report.uplink_bytes < 1.01 * values.nbytes  # It was sent once.
        np.testing.assert_array_equal(admin.get(report.name), values)


def test_sender_detects_a_dead_link_during_a_small_upload(server, scaled_keepalive):
    """The server starts before the timers are scaled, so it is not what ends the connection."""
    values = np.random.default_rng(0).normal(size=2000)
    with (
        Relay(server.address, stall_after=250) as relay,
        sidecode.connect(relay.address, retry_seconds=0) as link,
        pytest.raises(sidecode.UnavailableError, match="did not answer in time"),
    ):
        link.send(values, lossless=True)


def test_sender_detects_a_dead_link_during_a_large_upload(server, scaled_keepalive):
    values = np.random.default_rng(0).integers(1 << 63, size=1 << 21, dtype=np.uint64)
    with (
        Relay(server.address, stall_after=100_000) as relay,
        sidecode.connect(relay.address, retry_seconds=0) as link,
        ThreadPoolExecutor(1) as thread,
    ):
        sending = thread.submit(link.send, values, lossless=True)
        assert relay.stalled.wait(60)
        error = sending.exception(timeout=network.compute_probe_timeout_ms() / 1000 / 3)
        assert isinstance(error, sidecode.UnavailableError)


def test_long_non_ascii_error_passes_through_nginx(server, tmp_path, monkeypatch):
    def refuse_transfer(*_):
        raise errors.InputError("温" * 600)

    monkeypatch.setattr("sidecode_server.service.transfers.receive", refuse_transfer)
    tls = write_certificates(tmp_path / "tls", [])
    ports = server.server.grpc_address.port, server.server.http_address.port
    with (
        programs.Nginx([ports] * 2, tls["cert"], tls["key"]) as nginx,
        sidecode.connect(nginx.address, ca=tls["ca"], retry_seconds=0) as link,
    ):
        with pytest.raises(sidecode.InputError, match=r"^温{300,}$"):
            link.send([1.0], lossless=True)
        assert nginx.log() == ""  # Nor does it warn of a deprecated directive.
