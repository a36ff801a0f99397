"""Labels as bytes.

    one byte     twice the version, plus 1 if these labels continue the frame before
    description  deflated JSON: names, dimensions, types, attributes. Not in a continuation.
    values       of each exact variable. In a continuation, only of those along the first axis.

An exact variable's length along a dimension that it shares with a measurement is not written.
"""

import dataclasses
import json
import math
import sys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sidecode_core import dtypes, limits
from sidecode_core.chunks import Shape
from sidecode_core.dataset import columns, wire
from sidecode_core.dataset.attributes import entries_from_json, entries_to_json
from sidecode_core.dataset.variable import Attributes, Variable
from sidecode_core.errors import LimitError, ProtocolError

if TYPE_CHECKING:
    from sidecode_core.dataset.labels import Labels

Fields = tuple[list[Variable], dict[str, Attributes], bool]

VERSION = 1
BIG_ENDIAN_KEY = "big_endian"  # In a `form`: the values were big-endian before they were packed.
MOST_BYTES = 1 << 28  # Of packed labels, and of their values in memory.
_MOST_DESCRIPTION_BYTES = 1 << 22
_MOST_VARIABLES = 8192
# Deflate's preset dictionary, and so part of the format.
_PHRASES = (
    b'"Conventions":"CF-1.6","history":"institution":"source":"title":"references":"comment":'
    b'"cell_methods":"time: mean","grid_mapping":"bounds":"coordinates":"positive":"depth","level"'
    b'"axis":"standard_name":"air_temperature","long_name":"longitude","units":"degrees_east"},'
    b'"latitude","units":"degrees_north"},"calendar":"proleptic_gregorian","standard","days since '
    b'"seconds since 1970-01-01 00:00:00","hours since "missing_value":"add_offset":{"f8":"'
    b'"scale_factor":"_FillValue":{"f4":"nan"}},["time","lat","lon"],"zone":"UTC"},"timestamp"'
    b'"humidity","pressure","temperature","value",{"clock":true}],{"dtype":"Int64"}],'
    b'{"_FillValue":{"i8":"-9223372036854775808"}},"O",[0],0],"i8",[0],1],"f8",[0],"M8[us]",[0],'
    b'[true,{},[["date",["row"],"M8[s]",[0],0],["time",["row"]],["'
)
_BLANK: list[Any] = ["", [], "", [], 0, {}, {}]  # A variable's entry drops the end that is blank.


def pack(labels: "Labels", like: "Labels | None", limit_text: bool) -> bytes:
    labels, like = _remove_excess_padding(labels), like and _remove_excess_padding(like)
    description = _describe(labels)
    exact = [variable for variable in labels.variables if variable.values is not None]
    if (limit_text and len(description) > _MOST_DESCRIPTION_BYTES) or _memory(exact) > MOST_BYTES:
        raise LimitError("too many labels: attributes may take 4 MiB, and exact values 256 MiB")
    for variable in exact if limit_text else ():
        if columns.count_text_bytes(np.asarray(variable.values)) > columns.MOST_TEXT_BYTES:
            raise LimitError(
                f"{variable.name!r} has over {columns.MOST_TEXT_BYTES:,} bytes of distinct text"
            )
    if len(labels.variables) > _MOST_VARIABLES:
        raise LimitError(f"{len(labels.variables):,} variables: the limit is {_MOST_VARIABLES:,}")
    if like is not None and _describe(like) == description:
        pairs = [(v, old) for v, old in zip(labels.variables, like.variables, strict=True)]
        fixed = [(v, old) for v, old in pairs if v.values is not None and not _grows(v, labels)]
        if all(_alone(v) == _alone(old) for v, old in fixed):
            return bytes([2 * VERSION + 1]) + b"".join(
                columns.pack(v.values, np.asarray(old.values))
                for v, old in pairs
                if v.values is not None and _grows(v, labels)
            )
    head = bytes([2 * VERSION]) + wire.deflated(description, _PHRASES)
    return head + b"".join(map(_alone, exact))


def unpack(data: bytes, shapes: Sequence[Shape], like: "Labels | None", limit_text: bool) -> Fields:
    reader = wire.Reader(data)
    version, continues = divmod(reader.take(1)[0], 2)
    if version != VERSION:
        raise ProtocolError(f"labels of version {version}: this end reads version {VERSION}")
    if continues and like is None:
        raise ProtocolError("the labels continue a frame that is not known here")
    before = like if continues else None
    try:
        max_bytes = _MOST_DESCRIPTION_BYTES if limit_text else sys.maxsize - 1
        spelled = _describe(before) if before else reader.inflated(max_bytes, _PHRASES)
        description = json.loads(spelled)
        json.dumps(description, ensure_ascii=False).encode()  # JSON can spell what UTF-8 cannot.
        fields = _read(reader, description, shapes, before, limit_text)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as fault:
        raise ProtocolError("the labels are damaged") from fault
    except (RecursionError, zlib.error) as fault:
        raise ProtocolError("the labels are damaged") from fault
    if reader.rest:
        raise ProtocolError("more follows the labels")
    return fields


def _remove_excess_padding(labels: "Labels") -> "Labels":
    """Convert fixed-width strings to objects if their padding would exceed `MOST_BYTES`."""
    if _memory(labels.variables) <= MOST_BYTES:
        return labels
    variables = [
        dataclasses.replace(variable, values=variable.values.astype(object))
        if variable.values is not None and variable.values.dtype.kind in "SU"
        else variable
        for variable in labels.variables
    ]
    return dataclasses.replace(labels, variables=variables)


def _grows(variable: Variable, labels: "Labels") -> bool:
    return bool(labels.first_dim) and labels.first_dim in variable.dims


def _alone(variable: Variable) -> bytes:
    values = np.asarray(variable.values)
    return columns.pack(values, np.empty(0, values.dtype))


def _memory(exact: Sequence[Variable]) -> int:
    return sum(_bytes(v.values.shape, v.values.dtype) for v in exact if v.values is not None)


def _bytes(shape: Shape, dtype: np.dtype[Any]) -> int:
    return math.prod(max(length, 1) for length in shape) * max(dtype.itemsize, 8)


def _describe(labels: "Labels") -> bytes:
    shared = {dim for variable in labels.measured for dim in variable.dims if dim}
    entries = []
    for v in labels.variables:
        dtype, lengths, form = "", [], v.form
        if v.values is not None:
            dtype = columns.spell(v.values.dtype)
            if dtypes.is_big_endian(v.values.dtype):
                form = form | {BIG_ENDIAN_KEY: True}
            lengths = [0 if d in shared else n for d, n in zip(v.dims, v.values.shape, strict=True)]
        entry = [v.name, list(v.dims), dtype, lengths, int(v.coordinate)]
        entry += [entries_to_json(v.attrs), entries_to_json(form)]
        while entry and entry[-1] == _BLANK[len(entry) - 1]:
            entry.pop()
        entries.append(entry)
    attrs = {group: entries_to_json(each) for group, each in labels.attrs.items()}
    return json.dumps([labels.table, attrs, entries], separators=(",", ":")).encode()


def _read(
    reader: wire.Reader,
    description: Any,
    shapes: Sequence[Shape],
    before: "Labels | None",
    limit_text: bool,
) -> Fields:
    table, attrs, entries = description
    entries = [entry + _BLANK[len(entry) :] for entry in entries]
    _check_names(entries, bool(table))
    lengths = _lengths([entry[1] for entry in entries if not entry[2]], shapes)
    variables, room = [], MOST_BYTES
    for at, (name, dims, spelled, own, coordinate, its_attrs, form) in enumerate(entries):
        values = None
        if spelled:
            dtype = columns.parse(spelled)
            shape = tuple(
                lengths.setdefault(d, n) if d else n for d, n in zip(dims, own, strict=True)
            )
            room -= _bytes(shape, dtype)
            if room < 0 or min(shape, default=0) < 0 or not columns.can_hold(dtype):
                raise ProtocolError("the labels claim more values than they may hold")
            values = np.asarray(before.variables[at].values) if before else np.empty(0, dtype)
            if not before or _grows(before.variables[at], before):
                values = columns.unpack(reader, shape, values.astype(dtype), limit_text)
            elif values.shape != shape:
                raise ProtocolError("the labels do not fit the arrays' shapes")
            if dtype.kind == "O" and limit_text:
                room -= sum(map(len, filter(None, set(values.flat))))
        its_attrs, form = entries_from_json(its_attrs), entries_from_json(form)
        variables.append(Variable(name, tuple(dims), values, bool(coordinate), its_attrs, form))
    return variables, {group: entries_from_json(each) for group, each in attrs.items()}, bool(table)


def _check_names(entries: list[list[Any]], table: bool) -> None:
    for name, dims, *_ in entries:
        named = isinstance(dims, list) and all(isinstance(each, str) for each in (name, *dims))
        if not named or len(dims) > limits.MAX_DIMENSIONS or (table and dims != ["row"]):
            raise ProtocolError("a variable in the labels has an impossible name or dimensions")
    if len(entries) > _MOST_VARIABLES:
        raise ProtocolError(f"the labels have more than {_MOST_VARIABLES:,} variables")
    if len({name for name, *_ in entries}) < len(entries):
        raise ProtocolError("two variables in the labels have one name")


def _lengths(dims: list[list[str]], shapes: Sequence[Shape]) -> dict[str, int]:
    """Of the dimensions that the measurements have."""
    fits = bool(dims) and list(map(len, dims)) == list(map(len, shapes))
    pairs = {
        (d, n) for each in zip(dims, shapes, strict=False) for d, n in zip(*each, strict=False)
    }
    lengths = {dim: length for dim, length in pairs if dim}
    if not fits or any(dim and lengths[dim] != length for dim, length in pairs):
        raise ProtocolError("the labels do not fit the arrays' shapes")
    return lengths
