"""What the catalogue says of a version."""

import dataclasses
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from sidecode_core import dtypes
from sidecode_core.dataset import Array, Labels
from sidecode_core.errors import UnknownNameError
from sidecode_core.npy import Layout
from sidecode_server.storage.schema import Row, is_live, segments, versions


@dataclass(frozen=True)
class Variable:
    name: str | None  # None for a plain array.
    dtype: str  # Such as "float32", or ">f4" if the source was big-endian.
    shape: list[int]


@dataclass(frozen=True)
class Entry:
    name: str
    version: str
    dtype: str  # These two are the first variable's.
    shape: list[int]
    variables: list[Variable]
    bytes: int  # Of the values.
    modified: float  # Seconds since the Unix epoch.

    @classmethod
    def of(cls, name: str, version: str, variables: list[Variable], modified: float) -> "Entry":
        size = sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in variables)
        return cls(name, version, variables[0].dtype, variables[0].shape, variables, size, modified)

    @classmethod
    def from_row(cls, row: Row) -> "Entry":
        return cls.of(row.name, row.id, [Variable(**each) for each in row.variables], row.modified)

    def with_byte_orders(self, big_endian_flags: Sequence[bool]) -> "Entry":
        """Variables beyond the last flag get native order."""
        flags = itertools.chain(big_endian_flags, itertools.repeat(False))
        variables = []
        for variable, big_endian in zip(self.variables, flags, strict=False):
            dtype = dtypes.with_byte_order(np.dtype(variable.dtype), big_endian)
            variables.append(dataclasses.replace(variable, dtype=dtypes.format_dtype(dtype)))
        return Entry.of(self.name, self.version, variables, self.modified)

    def get_big_endian_flags(self) -> list[bool]:
        return [dtypes.is_big_endian(np.dtype(variable.dtype)) for variable in self.variables]

    def columns(self) -> dict[str, Any]:
        """For the version's row, as it is written now."""
        variables = [dataclasses.asdict(each) for each in self.variables]
        return {"variables": variables, "bytes": self.bytes, "modified": time.time()}


LIVE = versions.select().where(is_live)
_NAMED = LIVE.where(versions.c.name == sa.bindparam("name"))


def variables_of(arrays: Sequence[Array | Layout], labels: Labels | None) -> list[Variable]:
    names = labels.names if labels else [None]
    pairs = zip(names, arrays, strict=True)
    return [
        Variable(name, dtypes.format_dtype(array.dtype), list(array.shape)) for name, array in pairs
    ]


def find(database: sa.Connection, name: str) -> Entry | None:
    row = database.execute(_NAMED, {"name": name}).first()
    return Entry.from_row(row) if row else None


def require(database: sa.Connection, name: str) -> Entry:
    if (entry := find(database, name)) is None:
        raise unknown(name)
    return entry


def unknown(name: str) -> UnknownNameError:
    return UnknownNameError(f"the server has no array named {name!r}")


def add_segment(
    database: sa.Connection, rows: Entry, start: int, labels: bytes, **time_range: int
) -> None:
    """`rows` describes the segment alone. `time_range` has its `min_time` and `max_time`."""
    shapes = [variable.shape for variable in rows.variables]
    segment = {"start": start, "shapes": shapes, "bytes": rows.bytes + len(labels), **time_range}
    database.execute(segments.insert(), {"version": rows.version, "labels": labels, **segment})
