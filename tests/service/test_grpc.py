"""The gRPC service, under senders that break the rules."""

import errno
import os
import tracemalloc

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from service.by_hand import Stream, Transfer

import sidecode
from sidecode_core import errors, limits
from sidecode_core.statuses import error_for, status_of
from sidecode_core.v1.lattice_pb2 import Direct
from sidecode_core.v1.transfer_pb2 import FLOAT64, Open, Up

SOURCE = np.arange(2 * 4096, dtype=np.int16)


def opening(**fields):
    usual = {"version": 2, "name": "x", "dtype": FLOAT64, "shape": [2], "lossless": True}
    return Up(open=Open(**usual | fields), direct=Direct(raw=bytes(16)))


@pytest.mark.parametrize(
    ("message", "status", "words"),
    [
        (None, "FAILED_PRECONDITION", "opening message"),
        (b"\xff\xff\xff", "FAILED_PRECONDITION", "does not parse"),
        (Up(bits=b"1"), "FAILED_PRECONDITION", "opening message"),
        (opening(version=99), "FAILED_PRECONDITION", "version 99"),
        (opening(version=1), "FAILED_PRECONDITION", "upgrade sidecode on the sender"),
        (opening(), "FAILED_PRECONDITION", "digest"),
        (opening(shape=[1 << 40]), "RESOURCE_EXHAUSTED", "limit"),
        (opening(shape=[limits.MAX_VALUES]), "FAILED_PRECONDITION", "raw"),
        (opening(name="../x"), "INVALID_ARGUMENT", "name"),
    ],
)
def test_a_bad_opening_is_refused_cheaply(server, admin, message, status, words):
    tracemalloc.start()
    with Stream(server.address) as stream:
        stream.write(message)
        code, text = stream.failure()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (code, words in text) == (status, True), text
    assert peak < 100e6
    assert admin.arrays() == server.objects() == []


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("second", "words"), [(None, "ended before"), (Up(chunk=0), "out of turn"), (b"\xff", "parse")]
)
def test_a_bad_second_message_publishes_nothing(server, admin, second, words):
    with Transfer(server.address, SOURCE) as transfer:
        transfer.send([0])
        transfer.write(second)
        assert words in transfer.failure()[1]
    assert admin.arrays() == []


@pytest.mark.usefixtures("small_chunks")
def test_a_sender_may_write_everything_before_it_reads(server, admin):
    with Transfer(server.address, np.tile(SOURCE, 20)) as transfer:
        for chunk in transfer.chunks:
            transfer.write(transfer.message(chunk))
        transfer.write(None)
        assert sorted(reply.chunk for reply in transfer.replies) == list(transfer.chunks)
    assert np.array_equal(admin.get("x"), np.tile(SOURCE, 20))


@pytest.mark.usefixtures("small_chunks")
def test_a_silent_sender_is_dropped(start_server):
    with start_server(idle_seconds=1) as server, Stream(server.address) as mute:
        with Transfer(server.address, SOURCE) as stalled:
            stalled.send([0])
            assert stalled.failure() == ("UNAVAILABLE", "the sender was silent for 1 s")
        assert mute.failure() == stalled.failure()


@pytest.mark.usefixtures("small_chunks")
def test_a_full_disk_is_named_and_the_server_recovers(link, admin):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(sidecode.SidecodeError, match="disk is full"):
            link.send(SOURCE, name="x", lossless=True)
        with pytest.raises(sidecode.SidecodeError, match="disk is full"):
            admin.put("x", SOURCE)
    assert admin.arrays() == []
    link.send(SOURCE, name="x", lossless=True)
    assert np.array_equal(admin.get("x"), SOURCE)


def test_health_waits_for_readiness_and_reflection_lists_the_decoder(server):
    request = health_pb2.HealthCheckRequest(service="sidecode.v1.Decoder")
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        assert check(request).status == health_pb2.HealthCheckResponse.NOT_SERVING
        server.server.declare_ready()
        assert check(request).status == health_pb2.HealthCheckResponse.SERVING
        described = ProtoReflectionDescriptorDatabase(channel)
        assert request.service in described.get_services()
        assert described.FindFileContainingSymbol(request.service).service[0].name == "Decoder"


@pytest.mark.parametrize("kind", [kind for kind in vars(errors).values() if type(kind) is type])
def test_every_error_keeps_its_class_across_both_services(kind):
    status = status_of(kind("why"))
    assert type(error_for(grpc.StatusCode[status.grpc].name, "why")) is kind
    assert type(error_for(status.http, "why")) is kind
