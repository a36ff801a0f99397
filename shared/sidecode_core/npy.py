"""The .npy format as a stream: checked before anything is allocated, and held a slab at a time."""

import io
import itertools
import math
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from sidecode_core import dtypes, limits
from sidecode_core.chunks import Box, Shape, shape_of, whole
from sidecode_core.errors import InputError
from sidecode_core.header import check_shape, dtype_code

_MOST_HEADER_BYTES = 10_000  # numpy applies the same limit, but only after reading that far.
_LENGTH_BYTES = {b"\x01\x00": 2, b"\x02\x00": 4, b"\x03\x00": 4}  # By format version.


class Stream(Protocol):
    def read(self, size: int, /) -> bytes:
        """Fewer than `size` bytes only at the end."""


class Array(Protocol):
    """An array that is read a box at a time. A numpy array is one."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, box: Box, /) -> NDArray[Any]: ...


class Layout(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    fortran_order: bool = False

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def check_length(self, following: int) -> None:
        """`following` counts the bytes after the header."""
        if following != self.data_bytes:
            raise InputError(
                f"the header promises {self.data_bytes:,} bytes of values, but {following:,} follow"
            )

    def header(self) -> bytes:
        written = io.BytesIO()
        # `str` of bfloat16 is "<V2". numpy parses its name once ml_dtypes is imported.
        descriptor = self.dtype.name if dtypes.is_bfloat16(self.dtype) else self.dtype.str
        fields = {"descr": descriptor, "fortran_order": self.fortran_order, "shape": self.shape}
        npy_format.write_array_header_1_0(written, fields)
        return written.getvalue()


def read_layout(stream: Stream, magic: bytes = b"") -> Layout:
    """Reads up to the first value. `magic` is the first six bytes, if they have been read."""
    layout = read_header(stream, magic)
    dtype_code(layout.dtype)
    check_shape(layout.shape)
    return layout


def read_header(stream: Stream, magic: bytes = b"") -> Layout:
    """As `read_layout`, without checking that the codecs support the dtype and the shape."""
    magic, version = magic or stream.read(len(npy_format.MAGIC_PREFIX)), stream.read(2)
    if magic != npy_format.MAGIC_PREFIX or version not in _LENGTH_BYTES:
        raise InputError("not in the .npy format, which numpy.save writes")
    length = int.from_bytes(stream.read(_LENGTH_BYTES[version]), "little")
    header = length.to_bytes(4, "little") + stream.read(min(length, _MOST_HEADER_BYTES))
    try:
        shape, fortran_order, dtype = npy_format.read_array_header_2_0(io.BytesIO(header))
    except (
        ValueError,
        TypeError,
        IndexError,
        SyntaxError,
        TokenError,
        RecursionError,
        MemoryError,
    ):
        raise InputError("the .npy header is damaged or cut short") from None
    if any(type(length) is not int or length < 0 for length in shape):
        raise InputError(f"the .npy header gives an impossible shape, {shape}")
    return Layout(shape, dtype, fortran_order)


def read_slabs(
    stream: Stream, layout: Layout, last: bool = True
) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Each box of the array with its values, which are read-only and in the stream's byte order."""
    direction = -1 if layout.fortran_order else 1  # Fortran order is C order with axes reversed.
    following = 0
    for box in slabs(layout.shape[::direction]):
        size = Layout(shape_of(box), layout.dtype).data_bytes
        data = stream.read(size)
        following += len(data)
        if len(data) < size:
            layout.check_length(following)
        values = np.frombuffer(data, layout.dtype).reshape(shape_of(box))
        yield box[::direction], values.T if layout.fortran_order else values
    if last and stream.read(1):
        raise InputError(f"more follows the {following:,} bytes of values that the header promises")


def slab_bytes(array: Array) -> Iterator[bytes]:
    """The values in C order."""
    for box in slabs(array.shape):
        yield np.asarray(array[box], array.dtype).tobytes()


def slabs(shape: Shape) -> Iterator[Box]:
    """Boxes that are consecutive runs in C order, none larger than a chunk."""
    if math.prod(shape) <= limits.CHUNK_VALUES:
        return iter([whole(shape)])
    spans = []
    for axis, length in enumerate(shape):
        step = max(1, limits.CHUNK_VALUES // math.prod(shape[axis + 1 :]))
        spans.append([slice(at, min(at + step, length)) for at in range(0, length, step)])
    return itertools.product(*spans)
