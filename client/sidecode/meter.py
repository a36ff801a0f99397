"""Counts and traces the messages of a stream."""

from collections.abc import Callable, Iterator
from typing import Any

from sidecode_core import limits, parts
from sidecode_core.v1.transfer_pb2 import Down, Up

_FRAME_PAYLOAD_BYTES, _FRAME_HEADER_BYTES = 16384, 9


class Meter:
    def __init__(self, trace: Callable[[str], None] | None) -> None:
        self.encode_seconds = 0.0
        self._trace = trace
        self._uplink_bytes = self._downlink_bytes = self._framing_bytes = 0

    def count_up(self, message: Up) -> Iterator[Up]:
        """The pieces to write. Each counts once it is taken."""
        self._note("->", message)
        for piece in parts.split(message):
            size = piece.ByteSize()
            self._uplink_bytes += size
            self._framing_bytes += limits.FRAMING_BYTES
            self._framing_bytes += size // _FRAME_PAYLOAD_BYTES * _FRAME_HEADER_BYTES
            yield piece

    def count_down(self, reply: Down) -> None:
        self._note("<-", reply)
        self._downlink_bytes += reply.ByteSize()

    def costs(self) -> dict[str, Any]:
        """Named as in `Report`."""
        return {
            "uplink_bytes": self._uplink_bytes,
            "downlink_bytes": self._downlink_bytes,
            "wire_bytes": self._uplink_bytes + self._framing_bytes,
            "encode_seconds": self.encode_seconds,
        }

    def _note(self, arrow: str, message: Up | Down) -> None:
        if self._trace:
            fields = ", ".join(field.name for field, _ in message.ListFields())
            self._trace(f"{arrow} chunk {message.chunk}, {message.ByteSize()} B: {fields}")
