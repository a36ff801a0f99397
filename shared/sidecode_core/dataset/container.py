"""A dataset as a stream of bytes, written and read in bounded memory.

A plain array is its .npy file. Any other dataset is `MAGIC`, a version byte, the number of arrays
and the length of the packed labels (32 bits each, little-endian), each array's .npy header, the
labels, and then each array's values.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import npy
from sidecode_core.chunks import Box
from sidecode_core.dataset import Dataset, Labels, packing
from sidecode_core.dataset.axes import restore_axis_order
from sidecode_core.dataset.byte_order import restore_label_order
from sidecode_core.errors import InputError, LimitError, ProtocolError

MAGIC = b"\x93SIDEC"
MOST_ARRAYS = 4096
_VERSION = 1
_COUNTS = struct.Struct("<BII")


class Contents(NamedTuple):
    layouts: list[npy.Layout]
    packed_labels: bytes  # Empty for a plain array.
    labels: Labels | None
    slabs: Iterator[tuple[int, Box, NDArray[Any]]]  # Which array, where, what. Reads the stream.


def pieces(dataset: Dataset) -> Iterator[bytes]:
    """The head comes with the first slab."""
    head = _head(dataset)
    for array in dataset.arrays:
        for slab in npy.slab_bytes(array):
            yield head + slab
            head = b""


def size(dataset: Dataset) -> int:
    """The length of what `pieces` yields."""
    return len(_head(dataset)) + sum(layout.data_bytes for layout in _layouts(dataset))


def read(stream: npy.Stream, *, limit_text: bool = True) -> Contents:
    """Reads and checks all up to the first value. Raises InputError. See `Labels.unpack`."""
    magic = stream.read(len(MAGIC))
    if magic != MAGIC:
        layouts = [npy.read_layout(stream, magic)]
        return Contents(layouts, b"", None, _slabs(stream, layouts))
    version, count, length = _COUNTS.unpack(_exactly(stream, _COUNTS.size))
    if version != _VERSION:
        raise InputError(f"a dataset of version {version}: this end reads version {_VERSION}")
    if count > MOST_ARRAYS or (limit_text and length > packing.MOST_BYTES):
        raise LimitError(f"{count:,} variables and {length:,} bytes of labels are past the limits")
    layouts = [npy.read_layout(stream) for _ in range(count)]
    packed = _exactly(stream, length)
    try:
        labels = Labels.unpack(packed, [layout.shape for layout in layouts], limit_text=limit_text)
    except ProtocolError as fault:
        raise InputError(str(fault)) from None
    return Contents(layouts, packed, labels, _slabs(stream, layouts))


def collect(stream: npy.Stream) -> Dataset:
    """The whole of it, in memory."""
    contents = read(stream, limit_text=False)
    arrays = [np.empty(layout.shape, layout.dtype) for layout in contents.layouts]
    for at, box, values in contents.slabs:
        arrays[at][box] = values
    return restore_label_order(restore_axis_order(Dataset(arrays, contents.labels)))


def _layouts(dataset: Dataset) -> list[npy.Layout]:
    return [npy.Layout(array.shape, array.dtype) for array in dataset.arrays]


def _head(dataset: Dataset) -> bytes:
    headers = b"".join(layout.header() for layout in _layouts(dataset))
    if dataset.labels is None:
        return headers
    labels = dataset.labels.pack(limit_text=False)
    return MAGIC + _COUNTS.pack(_VERSION, len(dataset.arrays), len(labels)) + headers + labels


def _exactly(stream: npy.Stream, length: int) -> bytes:
    if len(data := stream.read(length)) < length:
        raise InputError("the dataset is cut short")
    return data


def _slabs(
    stream: npy.Stream, layouts: list[npy.Layout]
) -> Iterator[tuple[int, Box, NDArray[Any]]]:
    for at, layout in enumerate(layouts):
        for box, values in npy.read_slabs(stream, layout, last=at == len(layouts) - 1):
            yield at, box, values
