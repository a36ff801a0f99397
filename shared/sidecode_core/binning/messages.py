"""The server's requests, and the strings of bits that requests and answers are made of."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sidecode_core.binning.blocks import MAX_WIDTH
from sidecode_core.binning.frames import CHECK_BITS, Bits
from sidecode_core.errors import ProtocolError

LENGTH_BITS = 5  # A block's depth, its width, or the length of a count.
DESIGN_BITS = 2
CHECK_UNIT = 4


class Ask(NamedTuple):
    """How many more bits of a plane's index are wanted, and of its check."""

    bits: int = 0
    checks: int = 0
    design: int = 0  # Of the order. The first ask for bits of a plane settles it.
    probe: int = 0  # Also wanted: the index up to this position.


@dataclass
class BlockRequest:
    checks: int = 0  # Of the block's integers.
    planes: dict[int, Ask] = field(default_factory=dict)


class BitWriter:
    """Fills each byte from its lowest bit, and writes numbers lowest bit first."""

    def __init__(self) -> None:
        self._whole_bytes: list[bytes] = []
        self._rest = self._rest_length = 0

    def number(self, value: int, length: int) -> None:
        """Only the low `length` bits of `value`."""
        self._rest |= value % (1 << length) << self._rest_length
        self._rest_length += length

    def unary(self, value: int) -> None:
        self.number(1 << value, value + 1)

    def count(self, value: int) -> None:
        self.number(value.bit_length(), LENGTH_BITS)
        self.number(value, max(value.bit_length() - 1, 0))

    def bits(self, bits: Bits) -> None:
        rest = np.unpackbits(self._rest_bytes(), count=self._rest_length, bitorder="little")
        packed = np.packbits(np.concatenate([rest, bits]), bitorder="little").tobytes()
        whole, self._rest_length = divmod(rest.size + bits.size, 8)
        self._whole_bytes.append(packed[:whole])
        self._rest = int.from_bytes(packed[whole:])

    def finish(self) -> bytes:
        return b"".join([*self._whole_bytes, self._rest_bytes().tobytes()])

    def _rest_bytes(self) -> Bits:
        return np.frombuffer(self._rest.to_bytes(-(-self._rest_length // 8), "little"), np.uint8)


class BitReader:
    def __init__(self, message: bytes) -> None:
        self._message, self._position = message, 0

    def number(self, length: int) -> int:
        start = self._advance(length)
        covering = self._message[start >> 3 : start + length + 7 >> 3]
        return int.from_bytes(covering, "little") >> (start & 7) & ~(-1 << length)

    def unary(self, most: int) -> int:
        start = self._position
        ahead = int.from_bytes(self._message[start >> 3 : start + most + 8 >> 3], "little")
        ahead = ahead >> (start & 7) | 2 << most
        value = (ahead & -ahead).bit_length() - 1
        self._advance(min(value, most) + 1)
        if value > most:
            raise ProtocolError("a number in a binning request is out of range")
        return value

    def count(self) -> int:
        length = self.number(LENGTH_BITS)
        return 1 << length - 1 | self.number(length - 1) if length else 0

    def bits(self, length: int) -> Bits:
        start = self._advance(length)
        covering = np.frombuffer(self._message, np.uint8)[start >> 3 : start + length + 7 >> 3]
        return np.unpackbits(covering, bitorder="little")[start & 7 :][:length]

    def finish(self) -> None:
        spare = 8 * len(self._message) - self._position
        if spare >= 8 or self.number(spare):
            raise ProtocolError("a binning message goes on past its end")

    def _advance(self, length: int) -> int:
        """Returns where the bits that it passes over begin."""
        self._position += length
        if self._position > 8 * len(self._message):
            raise ProtocolError("a binning message ends early")
        return self._position - length


def write_block_request(writer: BitWriter, request: BlockRequest) -> None:
    writer.unary(request.checks // CHECK_UNIT)
    following = 0
    for plane, ask in sorted(request.planes.items()):
        writer.number(1, 1)
        writer.unary(plane - following)
        writer.number(ask.probe > 0, 1)
        if ask.probe:
            writer.count(ask.probe)
        writer.count(ask.bits)
        writer.number(ask.design, DESIGN_BITS if ask.bits else 0)
        writer.unary(ask.checks // CHECK_UNIT)
        following = plane + 1
    writer.number(0, 1)


def read_block_request(reader: BitReader) -> BlockRequest:
    request = BlockRequest(_read_checks(reader))
    following = 0
    while reader.number(1):
        plane = following + reader.unary(MAX_WIDTH - 1 - following)
        probe = reader.count() if reader.number(1) else 0
        bits = reader.count()
        design = reader.number(DESIGN_BITS if bits else 0)
        request.planes[plane] = Ask(bits, _read_checks(reader), design, probe)
        following = plane + 1
    return request


def _read_checks(reader: BitReader) -> int:
    return CHECK_UNIT * reader.unary(CHECK_BITS // CHECK_UNIT)
