"""The values of one exact variable, in few bytes. All kinds are turned into integers.

`earlier` is the same variable in the frame before, or empty: the values continue from it.
"""

import itertools
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes, verbatim
from sidecode_core.chunks import Shape
from sidecode_core.dataset import wire
from sidecode_core.errors import ProtocolError

Integers = NDArray[np.int64]

MOST_TEXT_BYTES = 1 << 27
_SPELLED, _DEFLATED, _VERBATIM = range(3)
_MOST_SPELLED, _MOST_DEFLATED = 4096, 1 << 16  # Runs.
_FEW_RUNS = 4  # No other coder does better on so few.
_DECIMALS = range(10)
_AS_BITS = 127  # In place of a number of decimals.
_BY_ROWS = 128  # Added to either.
_BYTES_PREFIX = b"\xfe"  # Marks a byte string among objects. UTF-8 never uses this byte.
_SPELLING = re.compile(
    r"O|b1|[iu][1248]|f[248]|bfloat16|c(8|16)|[SU]\d{1,6}|[Mm]8\[(D|h|m|s|ms|us|ns)\]"
)


def spell(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtypes.is_bfloat16(dtype) else dtype.str[1:]


def can_hold(dtype: np.dtype[Any]) -> bool:
    return bool(_SPELLING.fullmatch(spell(dtype))) and dtype.kind != "c"


def parse(spelled: str) -> np.dtype[Any]:
    if not _SPELLING.fullmatch(spelled):
        raise ProtocolError("the labels name an unknown dtype")
    return np.dtype(spelled)


def pack(values: NDArray[Any], earlier: NDArray[Any]) -> bytes:
    shape, values = values.shape, values.ravel().astype(spell(values.dtype), copy=False)
    if values.dtype.kind in "OSU":
        return _pack_text(_as_text(values), _as_text(earlier))
    if not dtypes.is_float(values.dtype):
        return _pack_integers(values.astype(np.int64), earlier.ravel()[-1:].astype(np.int64))
    decimals = next((places for places in _DECIMALS if _has_decimals(values, places)), _AS_BITS)
    integers, last = (_scaled(each, decimals) for each in (values, earlier.ravel()[-1:]))
    ways = [bytes([decimals]) + _pack_integers(integers, last)]
    if len(shape) > 1 and values.size:  # A curved grid's row is much like the row before.
        rows = np.diff(integers.reshape(shape).transpose(_longest_last(shape)), axis=-2, prepend=0)
        ways.append(bytes([_BY_ROWS + decimals]) + _pack_integers(rows.ravel(), last))
    return min(ways, key=len)


def unpack(
    reader: wire.Reader, shape: Shape, earlier: NDArray[Any], limit_text: bool = True
) -> NDArray[Any]:
    """In the dtype of `earlier`."""
    dtype, size, last = earlier.dtype, math.prod(shape), earlier.ravel()[-1:]
    if dtype.kind in "OSU":
        return _unpack_text(reader, size, earlier, limit_text).reshape(shape)
    if not dtypes.is_float(dtype):
        return _unpack_integers(reader, size, last.astype(np.int64)).astype(dtype).reshape(shape)
    by_rows, decimals = divmod(reader.take(1)[0], _BY_ROWS)
    integers = _unpack_integers(reader, size, _scaled(last, decimals))
    if by_rows:
        rows = integers.reshape(sorted(shape)).cumsum(axis=-2)
        integers = rows.transpose(np.argsort(_longest_last(shape))).ravel()
    return _unscaled(integers, decimals, dtype).reshape(shape)


def _longest_last(shape: Shape) -> NDArray[np.intp]:
    return np.argsort(shape, kind="stable")


def _has_decimals(values: NDArray[Any], decimals: int) -> bool:
    return all(
        np.all(np.abs(part) < 2.0**15 if part.itemsize == 2 else np.abs(part) < 1e18 / 10**decimals)
        and _unscaled(_scaled(part, decimals), decimals, part.dtype).tobytes() == part.tobytes()
        for part in (values[:16], values)
    )


def _scaled(values: NDArray[Any], decimals: int) -> Integers:
    if decimals == _AS_BITS:
        return values.astype(spell(values.dtype)).view(f"i{values.itemsize}").astype(np.int64)
    with np.errstate(over="ignore"):
        scaled = np.rint(values.astype(np.float64) * float(10**decimals))
    return np.where(np.abs(scaled) < 2.0**62, scaled, 0).astype(np.int64)


def _unscaled(integers: Integers, decimals: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if decimals == _AS_BITS:
        return integers.astype(f"i{dtype.itemsize}").view(dtype)
    with np.errstate(over="ignore"):
        return (integers / float(10**decimals)).astype(dtype)


def _pack_integers(values: Integers, last: Integers) -> bytes:
    """The shortest of three ways. A regular axis, or a clock with gaps, has few runs of steps."""
    if not values.size:
        return b""
    steps = np.diff(values, prepend=last if last.size else 0)
    starts = np.flatnonzero(np.r_[True, steps[1:] != steps[:-1]])
    steps, runs = steps[starts], np.diff(starts)
    ways = []
    if steps.size <= _MOST_SPELLED:
        spelled = *map(wire.round_number, steps.tolist()), *map(wire.count, runs.tolist())
        ways.append(wire.count(3 * steps.size + _SPELLED) + b"".join(spelled))
    if _FEW_RUNS < steps.size <= _MOST_DEFLATED:  # For runs that repeat, as the hours of a day do.
        deflated = wire.deflated(np.r_[steps, runs].astype("<i8").tobytes())
        ways.append(wire.count(3 * steps.size + _DEFLATED) + deflated)
    if steps.size > _FEW_RUNS:
        packed = verbatim.pack(values)
        ways.append(wire.count(3 * len(packed) + _VERBATIM) + packed)
    return min(ways, key=len)


def _unpack_integers(reader: wire.Reader, size: int, last: Integers) -> Integers:
    if not size:
        return np.zeros(0, np.int64)
    length, way = divmod(reader.count(), 3)
    if way == _VERBATIM:
        return verbatim.unpack(reader.take(length), size, np.dtype(np.int64))
    if not 0 < length <= min(size, _MOST_SPELLED if way == _SPELLED else _MOST_DEFLATED):
        raise ProtocolError("the labels have an impossible number of runs")
    if way == _SPELLED:
        steps = np.array([reader.round_number() for _ in range(length)], np.int64)
        runs = np.array([reader.count() for _ in range(length - 1)], np.int64)
    else:
        steps, runs = np.split(np.frombuffer(reader.inflated(16 * length), "<i8"), [length])
    if np.any(runs < 1) or runs.sum(dtype=np.float64) >= size:
        raise ProtocolError("the labels have more values than their shape")
    values = np.repeat(steps, np.append(runs, size - runs.sum()))
    values[: last.size] += last
    return np.cumsum(values, out=values)


def count_text_bytes(values: NDArray[Any]) -> int:
    """Return the encoded length of the distinct strings, which `MOST_TEXT_BYTES` limits."""
    words = set(_as_text(values)) - {None} if values.dtype.kind in "OSU" else ()
    return sum(len(_encode_word(word)) + 1 for word in words)


def _as_text(values: NDArray[Any]) -> list[Any]:
    words = values.ravel().tolist()
    return [word.decode("latin-1") for word in words] if values.dtype.kind == "S" else list(words)


def _encode_word(word: object) -> bytes:
    if isinstance(word, bytes):
        return _BYTES_PREFIX + word.decode("latin-1").encode()
    return str(word).encode(errors="surrogatepass")


def _decode_word(encoded: bytes) -> str | bytes:
    if encoded.startswith(_BYTES_PREFIX):
        return encoded.removeprefix(_BYTES_PREFIX).decode().encode("latin-1")
    return encoded.decode(errors="surrogatepass")


def _pack_text(words: list[Any], earlier: list[Any]) -> bytes:
    """The new words, each ended by a byte that UTF-8 never uses; then each value's number."""
    known = dict.fromkeys([None, *earlier])
    numbers = {word: at for at, word in enumerate(known | dict.fromkeys(words))}
    new = itertools.islice(numbers, len(known), None)
    text = b"".join(_encode_word(word) + b"\xff" for word in new)
    values = np.fromiter(map(numbers.__getitem__, words), np.int64, len(words))
    spelled = wire.count(len(text)) + (wire.deflated(text) if text else b"")
    return spelled + _pack_integers(values, values[:0])


def _unpack_text(
    reader: wire.Reader, size: int, earlier: NDArray[Any], limit_text: bool
) -> NDArray[Any]:
    length = reader.count()
    text = (
        reader.inflated(min(length, MOST_TEXT_BYTES) if limit_text else length) if length else b""
    )
    if text.count(b"\xff") > size:
        raise ProtocolError("the labels have more words than values")
    new = map(_decode_word, text.split(b"\xff")[:-1])
    words: list[Any] = [*dict.fromkeys([None, *_as_text(earlier)]), *new]
    if earlier.dtype.kind == "S":
        words = [(word or "").encode("latin-1") for word in words]
    return np.array(words, earlier.dtype)[_unpack_integers(reader, size, np.zeros(0, np.int64))]
