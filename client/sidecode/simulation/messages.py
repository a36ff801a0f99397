"""The frame around a code. Numbers are little-endian.

    races (4 bytes) | candidates (4) | bins, or 0 for ranks (4) | the code | CRC-32 (4)

The CRC covers the seed (8 bytes) and then all before it, so a wrong seed shows as well as damage.
"""

import struct
import zlib
from typing import NamedTuple

from sidecode_core.errors import ProtocolError

_HEAD, _CRC_BYTES = struct.Struct("<III"), 4


class Message(NamedTuple):
    races: int
    candidates: int
    bins: int
    code: bytes

    def pack(self, seed: int) -> bytes:
        body = _HEAD.pack(self.races, self.candidates, self.bins) + self.code
        return body + _crc(seed, body)


def unpack(packed: bytes, seed: int) -> Message:
    body, crc = packed[:-_CRC_BYTES], packed[-_CRC_BYTES:]
    if len(body) < _HEAD.size or crc != _crc(seed, body):
        raise ProtocolError("the message is damaged, or was made with another seed")
    races, candidates, bins = _HEAD.unpack_from(body)
    return Message(races, candidates, bins, body[_HEAD.size :])


def _crc(seed: int, body: bytes) -> bytes:
    return zlib.crc32(seed.to_bytes(8, "little") + body).to_bytes(_CRC_BYTES, "little")
