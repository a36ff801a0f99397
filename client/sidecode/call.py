"""The gRPC channel to a server, its calls, and the pauses between one try and the next."""

import os
import queue
import random
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import grpc

from sidecode_core import limits, network
from sidecode_core.errors import BusyError, InputError, SidecodeError, UnavailableError
from sidecode_core.statuses import error_for
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_core.v1.transfer_pb2_grpc import DecoderStub

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_CONNECT_SECONDS = 10
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2.0
_BUSY_PATIENCE = 20  # A server that says it is busy is alive, and worth so many times the wait.
_QUEUED_MESSAGES = 8  # How far encoding may run ahead of the network.
_CUT = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)
_RESET = ("RST_STREAM", "Stream removed")  # How gRPC words a proxy's loss of its server.
_OPTIONS = (
    *network.FLOW_CONTROL,
    ("grpc.enable_http_proxy", 0),  # `https_proxy` would capture even a loopback address.
    ("grpc.use_local_subchannel_pool", 1),  # Or a new link inherits an old one's failure.
    ("grpc.initial_reconnect_backoff_ms", int(1000 * _FIRST_PAUSE_SECONDS)),
    ("grpc.max_reconnect_backoff_ms", int(1000 * _LONGEST_PAUSE_SECONDS)),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", 2 * limits.MAX_PREDICTION_BYTES),
)


class Dial:
    """TLS is used with a `ca`, and beyond loopback, so that no token leaves in the clear."""

    def __init__(
        self,
        address: network.Address,
        token: str | None,
        ca: str | os.PathLike[str] | None,
        retry_seconds: float,
    ) -> None:
        self.address = address
        self.retry_seconds = retry_seconds
        self._metadata = (("authorization", network.bearer(token)),) if token else ()
        target = f"dns:///{address}"
        options = (
            *_OPTIONS,
            ("grpc.keepalive_time_ms", network.KEEPALIVE_MS),
            # On Linux this sets TCP_USER_TIMEOUT, which ends an upload that makes no progress.
            ("grpc.keepalive_timeout_ms", network.compute_probe_timeout_ms(queued_bytes=0)),
            # For pings, this overrides it. A ping queues behind the upload, so it allows for the
            # longest queue. `Call` detects a dead link sooner.
            ("grpc.http2.ping_timeout_ms", network.compute_probe_timeout_ms()),
        )
        if ca is None and network.is_loopback(address.host):
            self._channel = grpc.insecure_channel(target, options)
        else:
            credentials = grpc.ssl_channel_credentials(None if ca is None else _read_ca(Path(ca)))
            self._channel = grpc.secure_channel(target, credentials, options)

    def close(self) -> None:
        self._channel.close()

    def call(self) -> "Call":
        return Call(DecoderStub(self._channel), self._metadata, self)

    def obstacle(self, more_seconds: float = 0.0) -> str | None:
        """Why the server does not answer, if so. One that is still warming does."""
        if (failure := self.check_health(_CONNECT_SECONDS + more_seconds)) is None:
            return None
        is_silent = failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED
        return "it is overloaded, or a firewall drops the port" if is_silent else _details(failure)

    def check_health(self, timeout_seconds: float) -> grpc.RpcError | None:
        """Make one round trip to the server, and return its error, if any."""
        check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_HEALTH_CHECK)
        try:
            check(b"", timeout=timeout_seconds)
        except grpc.RpcError as failure:
            return failure
        return None


class Retries:
    """The patience of one send: pauses that grow, and that senders do not take in step."""

    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._seconds_left = dial.retry_seconds
        self._pause = _FIRST_PAUSE_SECONDS

    def wait(self, error: UnavailableError) -> None:
        """Returns when another try is worth making, or raises `error`."""
        is_busy = isinstance(error, BusyError)
        while True:
            pause = self._pause * random.uniform(0.5, 1.5)
            self._seconds_left -= pause / (_BUSY_PATIENCE if is_busy else 1)
            if self._seconds_left < 0:
                raise error
            time.sleep(pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            if is_busy or not self._dial.obstacle():
                return


class Call:
    """One stream. gRPC writes on a thread of its own, and a full queue holds the encoder back."""

    def __init__(
        self, stub: DecoderStub, metadata: tuple[tuple[str, str], ...], dial: Dial
    ) -> None:
        self._dial = dial
        self._is_reading = self._timed_out = False
        self._messages: queue.SimpleQueue[Up | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_QUEUED_MESSAGES)
        self._ended = False
        self._call = stub.Transfer(self._outgoing(), metadata=metadata)
        if not self._call.add_callback(self.end_writing):  # It has ended already.
            self.end_writing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._call.cancel()
        self.end_writing()

    def write(self, messages: Iterable[Up]) -> None:
        """Stops encoding once the call has ended. `read` then says why."""
        for message in messages:
            if self._ended:
                return
            self._room.acquire()
            self._messages.put(message)

    def end_writing(self) -> None:
        self._ended = True
        self._room.release()
        self._messages.put(None)

    def read(self) -> Down | None:
        """None if the server has ended the stream with no error."""
        self._is_reading = True
        try:
            return next(self._call, None)
        except grpc.RpcError as failure:
            raise self._translate(failure) from None
        finally:
            self._is_reading = False

    def _outgoing(self) -> Iterator[Up]:
        """Yield the queued messages, and cancel the call if the link dies while `read` waits.

        A health check queues behind the upload, so its timeout grows with the bytes before it.
        """
        unconfirmed_bytes = 0
        while True:
            try:
                message = self._messages.get(timeout=network.KEEPALIVE_MS / 1000)
            except queue.Empty:
                if self._is_reading:
                    timeout_ms = network.compute_probe_timeout_ms(unconfirmed_bytes)
                    failure = self._dial.check_health(timeout_ms / 1000)
                    if failure is None:
                        unconfirmed_bytes = 0
                    elif failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                        self._timed_out = True
                        self._call.cancel()
                continue
            if message is None:
                return
            self._room.release()
            unconfirmed_bytes += message.ByteSize()
            yield message

    def _translate(self, failure: grpc.RpcError) -> SidecodeError:
        details = "the server did not answer in time" if self._timed_out else _details(failure)
        is_failure = failure.code() in (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)
        if failure.code() in _CUT or (is_failure and any(sign in details for sign in _RESET)):
            return UnavailableError(f"the transfer to {self._dial.address} was cut: {details}")
        return error_for(failure.code().name, details)


def _details(failure: grpc.RpcError) -> str:
    return " ".join((failure.details() or failure.code().name).split())


def _read_ca(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as fault:
        raise InputError(f"cannot read the CA certificate {path}: {fault.strerror}") from None
