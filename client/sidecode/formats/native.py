"""A .npy file, or a .sidecode file: any dataset, as the server sends it.

Values are read with system calls. A memory map would raise SIGBUS if the file were truncated.
"""

import functools
import math
import os
import threading
import weakref
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray

from sidecode.formats import missing, npz, origin
from sidecode.formats.choice import Choice
from sidecode.formats.lazy import Lazy, bare, labels_of, whole
from sidecode_core import npy
from sidecode_core.chunks import Box, Shape, shape_of
from sidecode_core.dataset import Array, Dataset, container
from sidecode_core.dataset.axes import restore_axis_order
from sidecode_core.dataset.byte_order import restore_label_order
from sidecode_core.errors import InputError

_BUFFER_BYTES = 1 << 22  # A file up to this size is read at once, and a larger one on demand.
_MAX_SKIPPED_BYTES = 1 << 15  # Reading this much costs about as much as one more call.


def read(path: Path, choice: Choice) -> Dataset:
    reader = _ArrayReader(path)
    if (layout := _read_structured_layout(reader.file)) is not None:
        read_box = functools.partial(reader.read_box, layout, reader.file.tell())
        layout.check_length(os.fstat(reader.file.fileno()).st_size - reader.file.tell())
        return npz.create_dataset({"": Lazy(layout.shape, layout.dtype, read_box)}, choice)
    reader.file.seek(0)
    layouts, _, labels, _ = container.read(reader.file, limit_text=False)
    offset, file_bytes = reader.file.tell(), os.fstat(reader.file.fileno()).st_size
    data_bytes = sum(layout.data_bytes for layout in layouts)
    npy.Layout((data_bytes,), np.dtype(np.uint8)).check_length(file_bytes - offset)
    arrays: list[Array] = []
    for layout in layouts:
        array = Lazy(layout.shape, layout.dtype, functools.partial(reader.read_box, layout, offset))
        arrays.append(whole(array) if data_bytes <= _BUFFER_BYTES else array)
        offset += layout.data_bytes
    return choice.within(restore_label_order(restore_axis_order(Dataset(arrays, labels))))


def write(dataset: Dataset, path: Path) -> None:
    if path.suffix.lower() == ".npy" and dataset.labels:
        if origin.get_file_form(dataset).get("records"):
            (_, array), *others = npz.list_arrays(dataset)
            if not others:
                with path.open("wb") as file:
                    np.save(file, whole(array), allow_pickle=False)
                return
        if len(dataset.arrays) > 1:
            names = ", ".join(dataset.labels.names)
            raise InputError(f"a .npy file holds one array, not {names}: use .npz")
        (variable,) = labels_of(missing.apply_fill_option(dataset, "numpy")).measured
        dataset = Dataset([bare(variable, dataset.arrays[0])])
    with path.open("wb") as file:
        file.writelines(container.pieces(dataset))


def _read_structured_layout(file: BinaryIO) -> npy.Layout | None:
    """Return the layout of a .npy file with named fields, or None for any other file."""
    if file.read(len(MAGIC_PREFIX)) != MAGIC_PREFIX:
        return None
    layout = npy.read_header(file, MAGIC_PREFIX)
    return layout if layout.dtype.names and not layout.dtype.hasobject else None


class _ArrayReader:
    """Reads boxes of uncompressed arrays. The file closes when no array refers to the reader."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def read_box(self, layout: npy.Layout, offset: int, box: Box) -> NDArray[Any]:
        """Return `box` of the array whose first value is at byte `offset`."""
        ranges = [range(length)[span] for length, span in zip(layout.shape, box, strict=True)]
        bounds = tuple(slice(it.start, max(it.start, it.stop)) for it in ranges)
        direction = -1 if layout.fortran_order else 1
        values = np.empty(shape_of(bounds)[::direction], layout.dtype)
        if values.size:
            with self._lock:
                self._read_rows(values, offset, layout.shape[::direction], bounds[::direction])
        values = values.T if layout.fortran_order else values
        return values[tuple(slice(None, None, it.step) for it in ranges)]

    def _read_rows(self, output: NDArray[Any], offset: int, shape: Shape, box: Box) -> None:
        """Fill `output` with `box` of the C-ordered array of `shape` that starts at `offset`."""
        row_bytes = math.prod(shape[1:]) * output.itemsize
        offset += box[0].start * row_bytes if box else 0
        if output.shape[1:] == shape[1:]:
            self._read_into(output, offset)
        elif row_bytes - output[0].nbytes > _MAX_SKIPPED_BYTES:
            for index, row in enumerate(output):
                self._read_rows(row, offset + index * row_bytes, shape[1:], box[1:])
        else:
            row_count = max(1, _BUFFER_BYTES // row_bytes)
            for start in range(0, len(output), row_count):
                rows = np.empty((min(row_count, len(output) - start), *shape[1:]), output.dtype)
                self._read_into(rows, offset + start * row_bytes)
                output[start : start + row_count] = rows[(slice(None), *box[1:])]

    def _read_into(self, output: NDArray[Any], offset: int) -> None:
        self.file.seek(offset)
        if self.file.readinto(output.reshape(-1).view(np.uint8).data) != output.nbytes:
            raise InputError(f"the file ends before byte {offset + output.nbytes:,}")
