"""A feed's schema: all that is needed to check an append against every stored row.

Its size does not depend on the number of rows. A variable that grows is reduced to its extremes,
and one that does not to a digest. A batch that joins these exactly joins the whole feed exactly.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from sidecode_core import chunks, dtypes, limits
from sidecode_core.dataset import Array, Dataset, Labels, Variable, columns, joining, packing
from sidecode_core.dataset.promotion import NULL_FILLS, select_present
from sidecode_core.errors import InputError, LimitError

_ROW = ("row",)
_LAYOUT = "layout"  # The key in `Variable.form` of the original dimensions and shape.
_PLACEHOLDER = Variable("\0", _ROW)  # Packed labels need a data variable.
_LABEL_ITEM_BYTES = 8
_SAMPLE_SIZE = 3  # The values that `_find_extremes` returns.


@dataclass(frozen=True)
class FeedSchema:
    variables: Sequence[Variable]  # Each is a scalar, or lies along "row".
    value_bytes: int  # Of the labels that grow, in memory.
    text_bytes: dict[str, int]  # By label: the sum over batches of their distinct text.

    @classmethod
    def from_rows(cls, rows: Dataset, labels: Labels) -> Self:
        """`labels` are those of `rows`. Raises InputError if `rows` cannot grow."""
        arrays = dict(zip(labels.names, rows.arrays, strict=True))
        variables, value_bytes, text_bytes = [], 0, {}
        for variable in labels.variables:
            axis, shape = labels.get_row_axis(variable), np.asarray(variable.values).shape
            if variable.values is None:
                if variable.dims[:1] != (labels.first_dim,):
                    raise InputError(
                        f"cannot append {variable.name!r}: its first axis is not the others'"
                    )
                values = _sample_data_variable(variable, arrays[variable.name], labels.table)
            elif axis is None:
                values = _hash_values(variable.values)
            else:
                values, shape = variable.values.ravel(), shape[:axis] + shape[axis + 1 :]
                value_bytes += _LABEL_ITEM_BYTES * values.size
                text_bytes[variable.name] = columns.count_text_bytes(values)
            form = variable.form | {_LAYOUT: f"{variable.dims} {shape}"}
            variables.append(
                dataclasses.replace(variable, dims=_ROW[: values.ndim], values=values, form=form)
            )
        return cls(variables, value_bytes, text_bytes)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        labels = Labels.unpack(data, [(_SAMPLE_SIZE,)], limit_text=False)
        return cls(labels.variables[1:], **labels.attrs[""])

    def pack(self) -> bytes:
        totals = {"value_bytes": self.value_bytes, "text_bytes": self.text_bytes}
        variables = [_PLACEHOLDER, *map(_reduce_to_extremes, self.variables)]
        return Labels(variables, {"": totals}).pack(limit_text=False)

    def extend(self, rows: Dataset, labels: Labels, feed_name: str) -> "FeedSchema":
        """Return the schema with `rows` appended. Raises InputError if they do not fit."""
        batch, variables = self.from_rows(rows, labels), []
        for stored, new in joining.group_by_name([self.variables, batch.variables]):
            if stored.form[_LAYOUT] != new.form[_LAYOUT]:
                raise InputError(
                    f"cannot append {new.name!r}: its dimensions and shape are"
                    f" {new.form[_LAYOUT]}, not {stored.form[_LAYOUT]}"
                )
            joined = joining.concatenate_variable([stored, new], 0 if new.dims else None, True)
            variables.append(_reduce_to_extremes(joined))
        value_bytes = self.value_bytes + batch.value_bytes
        text_bytes = self.text_bytes | {
            name: count + self.text_bytes.get(name, 0) for name, count in batch.text_bytes.items()
        }
        static_bytes = sum(
            _LABEL_ITEM_BYTES * math.prod(max(length, 1) for length in variable.values.shape)
            for variable in labels.variables
            if variable.values is not None and labels.get_row_axis(variable) is None
        )
        # A download packs all the labels at once.
        if (
            value_bytes + static_bytes > packing.MOST_BYTES
            or max(text_bytes.values(), default=0) > columns.MOST_TEXT_BYTES
        ):
            raise LimitError(
                f"{feed_name!r} has all the timestamps and text that fit: use another name"
            )
        return FeedSchema(variables, value_bytes, text_bytes)


def _sample_data_variable(variable: Variable, array: Array, is_table: bool) -> NDArray[Any]:
    """Only a table's integers can be promoted to a dtype that does not hold them all."""
    if not is_table or array.dtype.kind not in "iu":
        return np.zeros(_SAMPLE_SIZE, array.dtype.name)
    boxes = chunks.cut(array.shape, limits.CHUNK_VALUES)
    return np.concatenate([_find_extremes(variable, array[box]) for box in boxes])


def _reduce_to_extremes(variable: Variable) -> Variable:
    if not variable.dims:
        return variable
    form = {key: value for key, value in variable.form.items() if key not in ("changes", "offsets")}
    values = _find_extremes(variable, np.asarray(variable.values))
    return dataclasses.replace(variable, values=values, form=form)


def _find_extremes(variable: Variable, values: NDArray[Any]) -> NDArray[Any]:
    """Return the minimum and the maximum, or for text empty strings of its type.

    The third value is the null fill of the dtype if a present value equals it, else the minimum.
    """
    if values.dtype.kind in "OSU":
        text_type = joining.get_text_type(values)
        return np.array([text_type and text_type()] * _SAMPLE_SIZE, object)
    if not (present := select_present(variable, values)).size:
        return np.zeros(_SAMPLE_SIZE, values.dtype)
    low, high = np.fmin.reduce(present), np.fmax.reduce(present)
    fill = NULL_FILLS.get(values.dtype.name)
    has_fill = fill is not None and np.any(present == fill)
    return np.array([low, high, fill if has_fill else low], values.dtype)


def _hash_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return a scalar that is equal for equal `values`, whatever their width or time unit."""
    kind = "f" if dtypes.is_float(values.dtype) else values.dtype.kind
    if kind in "iufb":
        wide = values.astype(np.float64 if kind == "f" else np.int64)
        data = (
            np.where(np.isnan(wide), np.nan, wide + 0).tobytes() if kind == "f" else wide.tobytes()
        )
    else:
        items = np.datetime_as_string(values, "auto") if kind == "M" else values
        data = repr((kind == "m" and values.dtype.name, items.tolist())).encode()
    return np.array(xxhash.xxh3_128_hexdigest(data), object)
