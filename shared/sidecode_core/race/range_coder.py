"""The race's bits: a range coder for uniform digits of any radix and for small adaptive counts."""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.jit import bare_kernel, kernel

Integers = NDArray[np.int64]
Buffer = NDArray[np.uint8]

_WINDOW_BYTES = 7
_TOP = 1 << 8 * _WINDOW_BYTES
_BOTTOM = _TOP >> 8  # The span never stays under this.
_LIMB = 1 << 24  # A larger radix goes in pieces, which keeps the rounding loss negligible.
_CONTEXTS = 16
_LOW, _SPAN, _AT = range(3)  # The state. In a reader, _LOW is the code's offset within the span.


class Writer:
    def __init__(self) -> None:
        self._state = np.array([0, _TOP, 0])
        self._buffer = np.zeros(1, np.uint8)

    def digits(self, digits: Integers, radices: Integers) -> None:
        """Each digit is under its radix, and costs log2 of it."""
        self._reserve(8 * digits.size)
        _write_digits(self._state, self._buffer, digits.ravel(), radices.ravel())

    def counts(self, counts: Integers, most: int) -> None:
        """Numbers from 0 to `most`, at about their entropy."""
        self._reserve(4 * int(counts.sum() + counts.size))
        _write_counts(self._state, self._buffer, counts, most)

    def finish(self) -> bytes:
        """One more byte settles the code, since a reader supplies zeros after the end."""
        self._state[_LOW] += _BOTTOM - 1
        self._state[_SPAN] = _BOTTOM - 1
        _write(self._state, self._buffer, 0, 1, 1)
        return self._buffer[: self._state[_AT]].tobytes()

    def _reserve(self, size: int) -> None:
        self._buffer = np.append(self._buffer[: self._state[_AT]], np.zeros(size + 1, np.uint8))


class Reader:
    """Any bytes decode to numbers in range. `finish` tells whether the length was right."""

    def __init__(self, coded: bytes) -> None:
        window = int.from_bytes(coded[:_WINDOW_BYTES].ljust(_WINDOW_BYTES, b"\0"), "big")
        self._state = np.array([window, _TOP, _WINDOW_BYTES])
        self._buffer = np.frombuffer(bytearray(coded), np.uint8)

    def digits(self, radices: Integers) -> Integers:
        return _read_digits(self._state, self._buffer, radices.ravel()).reshape(radices.shape)

    def counts(self, size: int, most: int) -> Integers:
        return _read_counts(self._state, self._buffer, size, most)

    def finish(self) -> None:
        if self._state[_AT] - _WINDOW_BYTES + 1 != len(self._buffer):
            raise ProtocolError("the race's bits are not as long as what they encode")


@bare_kernel
def _write(state: Integers, buffer: Buffer, start: int, size: int, total: int) -> None:
    share = state[_SPAN] // total
    low, span, at = state[_LOW] + share * start, share * size, state[_AT]
    if low >= _TOP:
        low -= _TOP
        carry = at - 1
        while buffer[carry] == 255:
            buffer[carry] = 0
            carry -= 1
        buffer[carry] += 1
    while span < _BOTTOM:
        buffer[at] = low // _BOTTOM
        low, span, at = low % _BOTTOM << 8, span << 8, at + 1
    state[_LOW], state[_SPAN], state[_AT] = low, span, at


@bare_kernel
def _consume(state: Integers, buffer: Buffer, start: int, size: int) -> None:
    offset, span, at = min(state[_LOW] - start, size - 1), size, state[_AT]
    while span < _BOTTOM:
        byte = np.int64(buffer[at]) if at < len(buffer) else 0
        offset, span, at = offset << 8 | byte, span << 8, at + 1
    state[_LOW], state[_SPAN], state[_AT] = offset, span, at


@kernel
def _write_digits(state: Integers, buffer: Buffer, digits: Integers, radices: Integers) -> None:
    for at in range(len(digits)):
        digit, radix = digits[at], radices[at]
        while radix > 1:
            _write(state, buffer, digit % _LIMB, 1, min(radix, _LIMB))
            digit, radix = digit // _LIMB, -(-radix // _LIMB)


@kernel
def _read_digits(state: Integers, buffer: Buffer, radices: Integers) -> Integers:
    digits = np.zeros_like(radices)
    for at in range(len(radices)):
        radix, place = radices[at], 1
        while radix > 1:
            total = min(radix, _LIMB)
            share = state[_SPAN] // total
            limb = min(state[_LOW] // share, total - 1)
            _consume(state, buffer, share * limb, share)
            digits[at] = min(digits[at] + limb * place, radices[at] - 1)
            radix, place = -(-radix // _LIMB), place * _LIMB
    return digits


@kernel
def _write_counts(state: Integers, buffer: Buffer, counts: Integers, most: int) -> None:
    """In unary. At each place, "stop" and "go on" weigh 1 + twice the times they were seen."""
    weights = np.ones((_CONTEXTS, 2), np.int64)
    for count in counts:
        for place in range(min(count + 1, most)):
            weight = weights[min(place, _CONTEXTS - 1)]
            on = int(place < count)
            _write(state, buffer, on * weight[0], weight[on], weight[0] + weight[1])
            weight[on] += 2


@kernel
def _read_counts(state: Integers, buffer: Buffer, size: int, most: int) -> Integers:
    weights = np.ones((_CONTEXTS, 2), np.int64)
    counts = np.zeros(size, np.int64)
    for at in range(size):
        for place in range(most):
            weight = weights[min(place, _CONTEXTS - 1)]
            share = state[_SPAN] // (weight[0] + weight[1])
            on = int(state[_LOW] >= share * weight[0])
            _consume(state, buffer, on * share * weight[0], share * weight[on])
            weight[on] += 2
            if not on:
                break
            counts[at] += 1
    return counts
