"""Messages of any size, over a channel that limits it."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from sidecode_core import limits
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.transfer_pb2 import Up

# No honest chunk needs half as much again as float64.
_MOST_BYTES = 12 * limits.CHUNK_VALUES + limits.MAX_LABEL_BYTES


def split(message: Up) -> Iterator[Up]:
    if message.ByteSize() <= limits.PART_BYTES:
        yield message
        return
    rest = Up()
    rest.CopyFrom(message)
    rest.ClearField("open")
    whole = rest.SerializeToString()
    for start in range(0, len(whole), limits.PART_BYTES):
        end = start + limits.PART_BYTES
        opening = message.open if start == 0 and message.HasField("open") else None
        yield Up(open=opening, part=whole[start:end], more=end < len(whole))


class Joiner:
    """Undoes `split`."""

    def __init__(self) -> None:
        self._parts = bytearray()
        self._received = 0

    def add(self, message: Up) -> tuple[Up, int] | None:
        """The whole message and the bytes that carried it, once its last part is here."""
        if not message.part and not self._parts:
            return message, message.ByteSize()
        self._parts += message.part
        self._received += message.ByteSize()
        if not message.part or len(self._parts) > _MOST_BYTES:
            raise ProtocolError("a message in parts is interrupted, or too long for a chunk")
        if message.more:
            return None
        whole, received = bytes(self._parts), self._received
        self._parts, self._received = bytearray(), 0
        try:
            return Up.FromString(whole), received
        except DecodeError as error:
            raise ProtocolError("the parts of a message do not parse") from error
