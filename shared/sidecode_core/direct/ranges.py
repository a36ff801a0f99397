"""A range coder whose two directions share their steps, so that each model is written once.

A state is (low, span, end). Encoding, `low` is the interval's start, below the `end` bytes that
are written. Decoding, it is how far the stream's number lies above that start.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import bare_kernel, scalar

Bytes = NDArray[np.uint8]
State = tuple[int, int, int]
# None when encoding. Unlike False, that lets the compiler omit the decoder's branches.
Decoding = Literal[True] | None

TOTAL_BITS = 20  # Probabilities are whole numbers out of 2^20.
TOTAL = 1 << TOTAL_BITS
_WINDOW_BYTES = 7
_WINDOW = 1 << 8 * _WINDOW_BYTES
_LEAST_SPAN = 1 << 32
_SPARE_BYTES = 32  # For a few leading numbers, and the last window.


class Stream:
    """What a kernel is handed: `data`, `state` and `decoding`. It returns the next state."""

    def __init__(self, data: Bytes, state: State, decoding: Decoding) -> None:
        self.data, self.state, self.decoding = data, state, decoding

    @classmethod
    def writer(cls, most_bytes: int) -> "Stream":
        return cls(np.empty(most_bytes + _SPARE_BYTES, np.uint8), (0, _WINDOW, 0), None)

    @classmethod
    def reader(cls, packed: bytes) -> "Stream":
        """Any bytes decode to something, and zeros follow their end."""
        low = int.from_bytes(packed[:_WINDOW_BYTES].ljust(_WINDOW_BYTES, b"\0"))
        return cls(np.frombuffer(packed, np.uint8).copy(), (low, _WINDOW, _WINDOW_BYTES), True)

    def number(self, value: int, bits: int) -> int:
        """Like every step, it ignores `value` when decoding, and returns what was coded."""
        self.state, coded = code_bits(self.state, self.data, self.decoding, int(value), bits)
        return coded

    def finish(self) -> bytes:
        """Ends on the number in the interval that has the most trailing zeros, and drops them."""
        low, span, end = self.state
        zeros = ((low - 1) ^ (low + span - 1)).bit_length() - 1
        last = (low + span - 1) >> zeros << zeros if low else 0
        for _ in range(3):  # Nine bytes hold all of the window.
            # One bit from a span of 2 adds nothing, and moves the window on.
            (last, _, end), _ = code_bits((last, 2, end), self.data, None, 0, 1)
        return self.data[:end].tobytes().rstrip(b"\0")


@scalar
def point(state: State, bits: int) -> int:
    """Decoding: where the stream lies in the interval, out of 2^bits."""
    return min(state[0] // (state[1] >> bits), (1 << bits) - 1)


@scalar
def narrow(
    state: State, data: Bytes, decoding: Decoding, start: int, size: int, bits: int
) -> State:
    """To the part from `start` to `start + size`, out of 2^bits."""
    low, span, end = state
    unit = span >> bits
    state = low - start * unit if decoding else low + start * unit, size * unit, end
    return _widen(state, data, decoding) if size * unit < _LEAST_SPAN else state


@bare_kernel
def _widen(state: State, data: Bytes, decoding: Decoding) -> State:
    """Moves the window on by three bytes."""
    low, span, end = state
    shifted = (low & _LEAST_SPAN - 1) << 24
    if decoding:
        for at in range(end, min(end + 3, data.size)):
            shifted |= data[at] << 8 * (end + 2 - at)
    else:
        data[end] = data[end + 1] = data[end + 2] = 0
        carry, at = low >> 32, end + 2
        while carry:
            carry += data[at]
            data[at] = carry & 255
            carry, at = carry >> 8, at - 1
    return shifted, span << 24, end + 3


@bare_kernel
def code_bits(
    state: State, data: Bytes, decoding: Decoding, value: int, bits: int
) -> tuple[State, int]:
    """The low bits of `value`, all patterns alike, 16 at a time from the top."""
    coded = 0
    while bits:
        some = min(bits, 16)
        bits -= some
        part = point(state, some) if decoding else value >> bits & (1 << some) - 1
        state = narrow(state, data, decoding, part, 1, some)
        coded |= part << bits
    return state, coded
