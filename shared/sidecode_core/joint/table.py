"""The entropy code of the codewords' numbers, from a table of integers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.extras import import_constriction
from sidecode_core.joint.network import Floats

Labels = NDArray[np.int32]  # Each row's codeword.

PRECISION = 24  # constriction's.
TOTAL = 1 << PRECISION
_WORD, _STATE_BITS = np.dtype(">u4"), 64


class CodeTable:
    def __init__(self, frequencies: NDArray[np.int64]) -> None:
        """They are at least 1, and add up to `TOTAL`."""
        self.frequencies = frequencies

    @classmethod
    def from_counts(cls, counts: NDArray[np.int64]) -> Self:
        frequencies = np.maximum(counts * TOTAL // counts.sum(), 1)
        frequencies[counts.argmax()] += TOTAL - frequencies.sum()
        return cls(frequencies)

    @property
    def lengths(self) -> Floats:
        """In bits. They meet Kraft's inequality with equality."""
        return PRECISION - np.log2(self.frequencies, dtype=np.float64)

    @property
    def model(self) -> object:
        # constriction gives each symbol 1, and shares out the rest in proportion. These weights
        # add up to that rest, so nothing is rounded and its table is ours.
        return _import_coders().model.Categorical(self.frequencies - 1.0, perfect=False)


def encode(runs: Sequence[tuple[CodeTable, Labels]]) -> bytes:
    """One range code of several runs of symbols, each under its own table."""
    encoder = _import_coders().queue.RangeEncoder()
    for table, symbols in runs:
        if len(table.frequencies) > 1:
            encoder.encode(symbols.astype(np.int32, copy=False), table.model)
    return bytes(encoder.get_compressed().astype(_WORD).tobytes())


def decode(code: bytes, tables: Sequence[CodeTable], counts: Sequence[int]) -> list[Labels]:
    """Of untrusted bytes, which must be exactly the code of runs of these lengths."""
    refusal = ProtocolError(f"{len(code):,} bytes are not the code of {sum(counts):,} rows")
    least_bits = np.dot(counts, [table.lengths.min() for table in tables])
    if len(code) % _WORD.itemsize or least_bits > 8 * len(code) + _STATE_BITS:
        raise refusal
    decoder = _import_coders().queue.RangeDecoder(np.frombuffer(code, _WORD).astype(np.uint32))
    try:
        runs = [
            decoder.decode(table.model, count)
            if len(table.frequencies) > 1
            else np.zeros(count, np.int32)
            for table, count in zip(tables, counts, strict=True)
        ]
    except AssertionError:  # How constriction refuses a code.
        raise refusal from None
    if encode(list(zip(tables, runs, strict=True))) != code:
        raise refusal
    return runs


def _import_coders() -> Any:
    return import_constriction("a joint quantizer").stream
