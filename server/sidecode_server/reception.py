"""From a stream's first message to the state machine that answers it."""

from collections.abc import Callable
from typing import Protocol

from sidecode_core.device import Device
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.blas import one_blas_thread
from sidecode_server.feed.endpoint import Feed
from sidecode_server.holdings import Holdings
from sidecode_server.receiver import Receiver


class Endpoint(Protocol):
    @property
    def done(self) -> bool: ...

    @property
    def load(self) -> int:
        """The values that it holds or is about to decode: 0 only between the frames of a feed."""

    def admit(self, piece: Up) -> Callable[[], Down] | None:
        """The job that answers a message, once it is whole. Only the job may block."""


def answer_now(endpoint: Endpoint, message: Up) -> bytes | None:
    """For a server in the caller's process: the serialized reply, if the message is whole."""
    job = endpoint.admit(message)
    with one_blas_thread():
        return job().SerializeToString() if job else None


def receive(first: Up, holdings: Holdings, device: Device) -> Endpoint:
    """It does not block. `first` is still to be admitted."""
    if not first.HasField("open"):
        raise ProtocolError("a transfer must begin with its opening message")
    return (Feed if first.open.HasField("feed") else Receiver)(first, holdings, device)
