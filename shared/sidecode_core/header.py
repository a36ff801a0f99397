"""One variable of a transfer, checked, with all that both ends derive from it."""

import math
import struct
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from sidecode_core import chunks, limits
from sidecode_core.dtypes import BFLOAT16, is_bfloat16
from sidecode_core.errors import InputError, LimitError, ProtocolError
from sidecode_core.target import Promise, Target
from sidecode_core.v1 import transfer_pb2 as pb

DTYPES = {
    code: BFLOAT16 if code == pb.BFLOAT16 else np.dtype(name.lower())
    for name, code in pb.Dtype.items()
    if code
}

_CODES = {(dtype.kind, dtype.itemsize, is_bfloat16(dtype)): code for code, dtype in DTYPES.items()}
_FIGURES = {"lossless": 0.0, "joint": 1.0}
_SEED_STRIDE = 0x9E3779B97F4A7C15


def dtype_code(dtype: np.dtype[Any]) -> pb.Dtype.ValueType:
    if is_bfloat16(dtype) and not dtype.isnative:
        raise InputError("bfloat16 is supported only in native byte order")
    if code := _CODES.get((dtype.kind, dtype.itemsize, is_bfloat16(dtype))):
        return code
    raise InputError(f"dtype {dtype} is not supported: use integers or floats of up to 64 bits")


def check_name(name: str) -> None:
    if not 0 < len(name) <= limits.MAX_NAME_LENGTH:
        raise InputError(f"a name has 1 to {limits.MAX_NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable() or "/" in name or name in (".", ".."):
        raise InputError(f"{name!r} cannot be a name: use printable text without '/'")


def check_shape(shape: chunks.Shape) -> None:
    if len(shape) > limits.MAX_DIMENSIONS:
        raise LimitError(f"{len(shape)} dimensions: the limit is {limits.MAX_DIMENSIONS}")
    if math.prod(max(length, 1) for length in shape) > limits.MAX_VALUES:
        raise LimitError(f"shape {shape} is past the limit of {limits.MAX_VALUES:,} values")


class Header:
    def __init__(
        self,
        message: pb.Open,
        variable: int = 0,
        labels_hash: bytes = b"",
        transfer_pace: "Pace | None" = None,
    ) -> None:
        """`transfer_pace` is `pace(message)`, whose cost grows with the number of variables."""
        given = message.others[variable - 1] if variable else message
        promise = given.WhichOneof("target")
        if promise is None or given.dtype not in DTYPES:
            raise ProtocolError("the opening message needs a target and a known dtype")
        check_shape(tuple(given.shape))

        self.message = message
        self.variable = variable
        self.shape: chunks.Shape = tuple(given.shape)
        self.dtype: np.dtype[Any] = DTYPES[given.dtype]
        self.big_endian = given.big_endian  # Of the source. `dtype` is native.
        figure = _FIGURES[promise] if promise in _FIGURES else getattr(given, promise)
        self.target = Target(Promise(promise), figure)
        seed = message.seed if message.HasField("seed") else message.id
        self.seed = (seed + variable * _SEED_STRIDE) % (1 << 64)  # Each has noise of its own.
        self.races = message.HasField("race") and self.target.promise is not Promise.LOSSLESS
        self.columns: list[np.dtype[Any]] = []  # Where it stands for a table's, side by side.
        self._labels_hash = labels_hash
        self._pace = transfer_pace

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_whole_rows(self) -> bool:
        """Whether no chunk cuts a row, as a model that pairs rows needs."""
        fits = math.prod(self.shape[1:]) * limits.LEAST_ROWS <= self._chunk_values
        return bool(self.message.model and self.shape and fits)

    @cached_property
    def boxes(self) -> list[chunks.Box]:
        cut = chunks.cut_rows if self.has_whole_rows else chunks.cut
        return cut(self.shape, self._chunk_values)

    @property
    def _chunk_values(self) -> int:
        if self.target.promise is Promise.JOINT:  # A table's columns travel together.
            return limits.CHUNK_VALUES // (1 + len(self.message.others))
        return limits.RACE_CHUNK_VALUES if self.races else limits.CHUNK_VALUES

    @cached_property
    def rounds(self) -> int:
        """The round trips that each chunk may take."""
        return (self._pace or pace(self.message)).rounds

    def digest(self, chunk: int, values: NDArray[Any]) -> bytes:
        """Of the header and of one chunk's values, gaps included."""
        promise = list(Promise).index(self.target.promise)
        fields = (dtype_code(self.dtype), promise, self.target.figure, chunk, len(self.shape))
        digest = xxhash.xxh3_128(struct.pack(f"<BBdIB{len(self.shape)}Q", *fields, *self.shape))
        digest.update(self.message.name.encode())
        digest.update(self._labels_hash)
        little_endian = np.ascontiguousarray(values, self.dtype.newbyteorder("<"))
        digest.update(little_endian.reshape(-1).view(np.uint8).data)
        return digest.digest()


class Pace(NamedTuple):
    waves: int  # The chunks go in so many groups, one after another.
    rounds: int  # The round trips that each chunk may take.


def pace(message: pb.Open) -> Pace:
    size = math.prod(message.shape) + sum(math.prod(other.shape) for other in message.others)
    waves = max(-(-size // limits.WAVE_VALUES), 1 + (size > limits.ONE_WAVE_VALUES))
    in_all = limits.ROUNDS_PER_WAVE * max(size, limits.WAVE_VALUES) // limits.WAVE_VALUES
    return Pace(waves, max(min(message.max_rounds or in_all, in_all) // waves, 1))
