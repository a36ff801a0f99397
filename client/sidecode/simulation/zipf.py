"""Ranks under a Zipf code: rank k has a probability in proportion to k^−(1 + tilt / 64).

A rank's leading four bits are range-coded, and the rest go as they are.

    tilt (1 byte) | words (4) | the leading bits' code (4 × words) | the rest
"""

import struct
from typing import Any

import numpy as np

from sidecode.simulation.randomness import Integers
from sidecode_core.errors import ProtocolError
from sidecode_core.extras import import_constriction
from sidecode_core.race.range_coder import Reader, Writer

_HEAD = struct.Struct("<BI")
_ROOTS, _MOST_TILT = 6, 255
_STARTS = np.array([*range(1, 8), *(lead << shift for shift in range(29) for lead in range(8, 16))])


def encode(ranks: Integers, candidates: int) -> bytes:
    # Li and El Gamal's exponent, 1 + 1 / E[log K], with the mean that these ranks have.
    tilt = round((1 << _ROOTS) / max(np.log2(ranks).mean(), (1 << _ROOTS) / _MOST_TILT))
    starts, widths, model = _classes(candidates, tilt)
    classes = np.searchsorted(starts, ranks, side="right") - 1
    encoder, writer = _import_coders().queue.RangeEncoder(), Writer()
    encoder.encode(classes.astype(np.int32), model)
    words = encoder.get_compressed().astype("<u4")
    writer.digits(ranks - starts[classes], widths[classes])
    return _HEAD.pack(tilt, len(words)) + bytes(words) + writer.finish()


def decode(coded: bytes, count: int, candidates: int) -> Integers:
    try:
        tilt, length = _HEAD.unpack_from(coded)
        starts, widths, model = _classes(candidates, tilt)
        words = np.frombuffer(coded, "<u4", length, _HEAD.size).astype(np.uint32)
        classes = _import_coders().queue.RangeDecoder(words).decode(model, count)
    except (struct.error, ValueError, AssertionError):  # The last is constriction's.
        raise ProtocolError("the message does not hold a code of ranks") from None
    reader = Reader(coded[_HEAD.size + words.nbytes :])
    ranks: Integers = starts[classes] + reader.digits(widths[classes])
    reader.finish()
    return ranks


def _classes(candidates: int, tilt: int) -> tuple[Integers, Integers, Any]:
    """Each class's first rank and size, and their model. Unlike pow, roots are bit-exact."""
    starts = _STARTS[: np.searchsorted(_STARTS, candidates, side="right")]
    widths = np.diff(starts, append=candidates + 1)
    root = middles = starts + (widths - 1) / 2
    for _ in range(_ROOTS):
        root = np.sqrt(root)
    masses = widths / middles
    for _ in range(tilt):
        masses = masses / root
    return starts, widths, _import_coders().model.Categorical(masses, perfect=False)


def _import_coders() -> Any:
    return import_constriction("channel simulation").stream
