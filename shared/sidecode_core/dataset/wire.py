"""The numbers, blobs and deflated streams that packed labels are made of."""

import zlib

from sidecode_core.errors import ProtocolError

_MOST_NUMBER_BYTES = 11
_MOST_ZEROS = 15
_RAW_DEFLATE = -15


def count(number: int) -> bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    written = bytearray()
    while number > 0x7F:
        written.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*written, number])


def round_number(number: int) -> bytes:
    """Signed, with its trailing decimal zeros counted: an hour in nanoseconds takes two bytes."""
    zeros = 0
    while number and number % 10 == 0 and zeros < _MOST_ZEROS:
        number, zeros = number // 10, zeros + 1
    return count((2 * number if number >= 0 else -2 * number - 1) << 4 | zeros)


def deflated(data: bytes, phrases: bytes = b"") -> bytes:
    deflater = zlib.compressobj(9 if phrases else 6, wbits=_RAW_DEFLATE, zdict=phrases)
    return deflater.compress(data) + deflater.flush()


class Reader:
    """Reads what the functions above wrote, from bytes that are not trusted."""

    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise ProtocolError("the labels are cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)

    def count(self) -> int:
        number = 0
        for place in range(_MOST_NUMBER_BYTES):
            (byte,) = self.take(1)
            number |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return number
        raise ProtocolError("a number in the labels is too long")

    def round_number(self) -> int:
        folded, zeros = divmod(self.count(), 16)
        return int((folded >> 1 ^ -(folded & 1)) * 10**zeros)

    def inflated(self, most_bytes: int, phrases: bytes = b"") -> bytes:
        inflater = zlib.decompressobj(_RAW_DEFLATE, phrases)
        data = inflater.decompress(self.rest, most_bytes + 1)
        if not inflater.eof or len(data) > most_bytes:
            raise ProtocolError("the labels are cut short, or longer than they may be")
        self.rest = memoryview(inflater.unused_data)
        return data
