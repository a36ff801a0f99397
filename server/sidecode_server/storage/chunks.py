"""A box of values, on its way into the catalogue and out."""

import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from sidecode_core.chunks import Box, shape_of
from sidecode_core.dataset.promotion import cast_numbers
from sidecode_core.errors import SidecodeError, UnavailableError
from sidecode_server.storage.faults import DiskFullError, explained
from sidecode_server.storage.objects import WHOLE, Objects
from sidecode_server.storage.schema import Row, chunks
from sidecode_server.storage.shelf import Shelf

# A chunk of no more bytes lies in its row: an object would cost a transaction and two syncs more.
INLINE_BYTES = 1 << 17

Columns = dict[str, Any]


def prepare(
    shelf: Shelf, variable: int, number: int, box: Box, values: NDArray[Any], outcome: bytes = b""
) -> Columns:
    """A chunk's row, for `insert`. A large chunk's object is written here."""
    data = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).ravel().view(np.uint8)
    if not shelf.has_room(data.size):
        raise DiskFullError
    is_small = data.size <= INLINE_BYTES
    return {
        "variable": variable,
        "start": box[0].start if box else 0,
        "number": number,
        "spans": [[span.start, span.stop] for span in box],
        "outcome": outcome,
        "dtype": values.dtype.name,
        "crc32": zlib.crc32(data.data),
        "object": None if is_small else shelf.write_object(data),
        "data": data.tobytes() if is_small else None,
    }


def insert(shelf: Shelf, database: sa.Connection, version: str, rows: Sequence[Columns]) -> None:
    shelf.claim(database, objects_of(rows))
    database.execute(chunks.insert(), [{"version": version, **row} for row in rows])


def objects_of(rows: Iterable[Columns]) -> list[str]:
    return [row["object"] for row in rows if row["object"]]


class Assembler:
    """Puts boxes of one array together from its chunks, whose boxes may be others."""

    def __init__(self, name: str, objects: Objects) -> None:
        self._name = name
        self._objects = objects
        self._checked: set[str] = set()

    def __call__(self, box: Box, dtype: np.dtype[Any], rows: Iterable[Row]) -> NDArray[Any]:
        values = np.empty(shape_of(box), dtype)
        missing = values.size
        for row in rows:
            held = tuple(slice(*span) for span in row.spans)
            common = tuple(map(_overlap, box, held))
            if count := math.prod(shape_of(common)):
                rows_held = (*common[:1], *held[1:])
                start = common[0].start - held[0].start if box else 0
                stored = np.dtype(row.dtype).newbyteorder("<") if row.dtype else dtype
                start *= stored.itemsize * math.prod(shape_of(held[1:]))
                part = slice(start, start + stored.itemsize * math.prod(shape_of(rows_held)))
                chunk = self._bytes(row, part).view(stored).reshape(shape_of(rows_held))
                values[_within(common, box)] = cast_numbers(chunk, dtype)[
                    _within(common, rows_held)
                ]
                missing -= count
        if missing:
            raise UnavailableError(
                f"{self._name!r} was removed or replaced while it was being read"
            )
        return values

    def _bytes(self, row: Row, part: slice) -> NDArray[np.uint8]:
        """An object is read whole only once, for its checksum."""
        if row.object in self._checked:
            return self._read(row.object, part)
        data = self._read(row.object) if row.object else np.frombuffer(row.data, np.uint8)
        if zlib.crc32(data.data) != row.crc32:
            raise self._damaged("a chunk fails its checksum")
        if row.object:
            self._checked.add(row.object)
        return data[part]

    def _read(self, name: str, part: slice = WHOLE) -> NDArray[np.uint8]:
        with explained():
            try:
                return self._objects.read(name, part)
            except FileNotFoundError:
                raise self._damaged("a chunk is missing") from None

    def _damaged(self, cause: str) -> SidecodeError:
        return SidecodeError(f"the stored array {self._name!r} is damaged: {cause}")


def _overlap(one: slice, other: slice) -> slice:
    start = max(one.start, other.start)
    return slice(start, max(start, min(one.stop, other.stop)))


def _within(box: Box, outer: Box) -> Box:
    pairs = zip(box, outer, strict=True)
    return tuple(slice(span.start - at.start, span.stop - at.start) for span, at in pairs)
