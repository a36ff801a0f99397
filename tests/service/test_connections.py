"""Connections that say nothing, or die without a word."""

import contextlib
import http.client
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from service.by_hand import Transfer
from service.npy_files import saved
from service.relay import Relay

import sidecode
from sidecode_core import network
from sidecode_server.service import connections
from sidecode_server.service.certificates import write_certificates

GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def wait_until_closed(connection):
    connection.settimeout(60)
    with contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass


def test_silent_connections_give_way_to_probes_and_requests_do_not(server, web, monkeypatch):
    monkeypatch.setattr(connections, "MOST_FOR_HTTP", 3)
    address, body = server.server.http_address, saved([1.0])
    with contextlib.ExitStack() as stack:
        upload = stack.enter_context(contextlib.closing(http.client.HTTPConnection(*address)))
        headers = {"Content-Length": len(body), "Expect": "100-continue"}
        upload.request("PUT", "/v1/arrays/x", body[:-1], headers)
        upload.sock.recv(1, socket.MSG_PEEK)  # It is running.
        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(4)]
        assert web.get("/healthz").status_code == 200
        for connection in silent[:3]:
            wait_until_closed(connection)
        upload.send(body[-1:])
        assert upload.getresponse().status == 201


def test_only_so_many_connect_for_grpc(start_server, monkeypatch):
    monkeypatch.setattr(connections, "SPARE_FOR_GRPC", 1)
    with (
        start_server(max_streams=1) as server,
        sidecode.connect(server.address),
        sidecode.connect(server.address),
        pytest.raises(sidecode.UnavailableError),
    ):
        sidecode.connect(server.address, retry_seconds=0)


def test_a_connection_without_streams_is_closed_and_a_link_does_not_mind(start_server):
    with (
        start_server(idle_seconds=1) as server,
        sidecode.connect(server.address) as link,
        socket.create_connection(server.server.grpc_address) as silent,
    ):
        silent.sendall(GREETING)
        wait_until_closed(silent)
        link.send([1], name="x", lossless=True)


@pytest.mark.usefixtures("small_chunks")
def test_a_dead_link_gives_up_its_room(start_server, monkeypatch, eventually):
    monkeypatch.setattr(network, "KEEPALIVE_MS", 500)
    with (
        start_server(idle_seconds=3600) as server,
        Relay(server.address, stall_after=20_000) as relay,
        Transfer(relay.address, np.zeros(8 * 4096, np.int16)) as transfer,
    ):
        transfer.send([0])
        for chunk in transfer.chunks[1:]:
            transfer.write(transfer.message(chunk))
        assert relay.stalled.wait(60)
        metrics, start_time = server.server.metrics.registry, time.monotonic()
        eventually(lambda: metrics.get_sample_value("sidecode_values_in_flight") == 0)
        assert time.monotonic() - start_time < 30  # Well before any timeout that is not scaled.


def test_a_server_may_open_a_file_for_each_stream(start_server):
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, usual[1]))
    try:
        with start_server():
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2048
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_one_link_carries_many_feeds_through_nginx(server, tmp_path):
    tls = write_certificates(tmp_path / "tls", [])
    ports = server.server.grpc_address.port, server.server.http_address.port
    with (
        programs.Nginx([ports] * 2, tls["cert"], tls["key"]) as nginx,
        ThreadPoolExecutor(1) as thread,
        sidecode.connect(nginx.address, ca=tls["ca"], retry_seconds=0) as link,
    ):
        feeds = thread.submit(lambda: [link.stream(str(at), lossless=True) for at in range(130)])
        feeds.result(60)[-1].send(np.zeros(2))
