"""Converting a batch to the layout and the column types of the rows before it.

A sender types each batch alone, and cannot tell what a column that is empty in it would hold.
"""

import dataclasses
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset, Labels, Variable, forms, promotion
from sidecode_core.errors import InputError

_MISSING: dict[str, Any] = {"O": None, "f": np.nan, "M": "NaT", "m": "NaT"}  # By a dtype's kind.
# The conventional spellings of a missing number, such as NA or "-". "none" may be an answer.
_NULL_LITERAL = re.compile(r"[\W_]*|[-+]?nan|n[./]?a\.?|nat|null|<na>|\\n|#.*", re.IGNORECASE)


def list_text_columns(template: Dataset | None) -> list[str]:
    if template is None or template.labels is None or not template.labels.table:
        return []
    variables = template.labels.variables
    return [v.name for v in variables if v.values is not None and v.values.dtype.kind == "O"]


def drop_rows(rows: Dataset) -> Dataset:
    """Return a template for `conform_batch`: the variables and dtypes of `rows`, with no rows."""
    arrays = [np.empty(0, array.dtype.name) for array in rows.arrays]
    return Dataset(arrays, rows.labels and rows.labels.rows(slice(0, 0)))


def conform_batch(batch: Dataset, template: Dataset | None, position: int) -> Dataset:
    """Convert `batch`, which follows `position` rows, to the layout of `template`.

    No value changes. Raises InputError, or leaves a mismatch for the store to refuse.
    """
    if batch.labels is not None and batch.labels.table and template is None:
        return _type_first_batch(batch, batch.labels)
    if batch.labels is None or template is None or template.labels is None:
        return batch
    is_table, row_count = batch.labels.table and template.labels.table, batch.arrays[0].shape[0]
    batch_columns = _attach_values(batch, batch.labels)
    data_names, carried_names, columns = set(template.labels.names), set(batch.labels.names), []
    for name, stored in _attach_values(template, template.labels).items():
        column, is_data = batch_columns.pop(name, None), name in data_names
        if is_table and (column or not is_data):
            is_untyped = bool(stored.form.get(promotion.UNTYPED_KEY))
            if is_untyped and column and (word := _find_text(column)):
                raise InputError(
                    f"cannot append {word!r} to {name!r}, which was empty in the first batch and is"
                    " stored as numbers: pass --csv missing=WORD if it marks a missing value, or"
                    " start a new feed with --csv text=COLUMN"
                )
            column = _convert_column(column, stored, row_count, is_data, name in carried_names)
            column = column and _mark_untyped(column, is_untyped)
        if column is None:
            raise InputError(f"cannot append rows without the column {name!r}")
        if is_data and not dtypes.is_real(np.asarray(column.values).dtype):
            raise InputError(
                f"cannot append {name!r}: the feed measures it, and here it is text or a"
                " label. To keep a CSV column as text, start a new feed with --csv text=COLUMN"
            )
        columns.append(column)
    columns += [column for column in batch_columns.values() if not _is_row_index(column, position)]
    data_names |= batch_columns.keys() & carried_names
    return _build_dataset(columns, data_names, batch.labels)


def _type_first_batch(batch: Dataset, labels: Labels) -> Dataset:
    """A data variable with words and no number is text. One with neither is marked as untyped."""
    columns, data_names = _attach_values(batch, labels), set(labels.names)
    row_count = batch.arrays[0].shape[0]
    for name in labels.names:
        column = columns[name]
        if (word := _find_text(column)) is None:
            columns[name] = _mark_untyped(column, True)
            continue
        data_names.remove(name)
        if not data_names:
            raise InputError(f"no numbers to append: {name!r} holds only text, such as {word!r}")
        text = np.full(row_count, np.array(column.form["words"], object))
        columns[name] = dataclasses.replace(column, values=text)
    return _build_dataset(list(columns.values()), data_names, labels)


def _mark_untyped(column: Variable, was_untyped: bool) -> Variable:
    """Record whether the feed's column, with this batch, has still held no number."""
    form = {key: value for key, value in column.form.items() if key != promotion.UNTYPED_KEY}
    if was_untyped and _is_empty(np.asarray(column.values)):
        form[promotion.UNTYPED_KEY] = True
    return dataclasses.replace(column, form=form)


def _find_text(column: Variable) -> str | None:
    """Return a word of a column without numbers that is not known to mark a missing value."""
    values, words = np.asarray(column.values), column.form.get("words")
    if column.form.get("missing_text") and values.dtype.kind == "O":
        words = values.tolist()
    elif not (_is_empty(values) and _are_words(words, len(values))):
        return None
    declared_words = str(column.attrs.get("missing_value_text", "")).split(", ")
    distinct_words = (word.strip() for word in dict.fromkeys(words or ()) if isinstance(word, str))
    return next(
        (w for w in distinct_words if w not in declared_words and not _NULL_LITERAL.fullmatch(w)),
        None,
    )


def _build_dataset(columns: list[Variable], data_names: set[str], labels: Labels) -> Dataset:
    arrays = [np.asarray(column.values) for column in columns if column.name in data_names]
    variables = [
        dataclasses.replace(
            column,
            values=None if column.name in data_names else column.values,
            form={key: column.form[key] for key in column.form if key not in forms.BATCH_KEYS},
        )
        for column in columns
    ]
    return Dataset(arrays, dataclasses.replace(labels, variables=variables))


def _attach_values(dataset: Dataset, labels: Labels) -> dict[str, Variable]:
    """Return the variables by name, with the values of the data variables filled in."""
    variables = {variable.name: variable for variable in labels.variables}
    for name, array in zip(labels.names, dataset.arrays, strict=True):
        variables[name] = dataclasses.replace(variables[name], values=array[whole(array.shape)])
    return variables


def _convert_column(
    column: Variable | None, stored: Variable, row_count: int, is_data: bool, is_carried: bool
) -> Variable | None:
    """`is_data` and `is_carried` say that it is a data variable in the feed and in the batch."""
    dtype = np.asarray(stored.values).dtype
    words = column.form.get("words") if column and dtype.kind == "O" else None
    if _are_words(words, row_count):  # Such as "none" or "2.0", which numbers would not keep.
        return dataclasses.replace(stored, values=np.full(row_count, np.array(words, object)))
    if column is None:
        return (
            None
            if stored.coordinate or dtype.kind not in _MISSING
            else _make_missing(stored, row_count)
        )
    values = np.asarray(column.values)
    if _is_empty(values) or (dtypes.is_real(dtype) and column.form.get("missing_text")):
        return _make_missing(stored, row_count) or column
    if not dtypes.is_real(values.dtype) or forms.find_form_conflict(stored, column):
        return column
    if is_data:
        dtype = np.result_type(dtype, values.dtype)
        promotion.check_exact_cast(column, values, dtype)
        column = dataclasses.replace(column, values=promotion.cast_numbers(values, dtype))
        return promotion.adapt_to_dtype(column, dtype)
    if is_carried and not dtypes.is_real(dtype):
        raise InputError(
            f"cannot append {column.name!r}: the feed keeps it as text or a label, and here it"
            " is a measurement"
        )
    return _convert_whole_numbers(column, stored)


def _make_missing(stored: Variable, row_count: int) -> Variable | None:
    """Return `row_count` missing values of the type of `stored`, if it can have them."""
    dtype = np.asarray(stored.values).dtype
    if dtype.kind in _MISSING:
        return dataclasses.replace(stored, values=np.full(row_count, _MISSING[dtype.kind], dtype))
    if dtype.kind not in "iub":
        return None
    if "_FillValue" not in stored.attrs:
        fill = promotion.get_null_fill(dtype)
        attrs = stored.attrs | {"_FillValue": fill}
        form = {"dtype": promotion.NULLABLE_DTYPES[fill.dtype.name]} | stored.form
        stored = dataclasses.replace(stored, attrs=attrs, form=form)
    return dataclasses.replace(stored, values=np.full(row_count, stored.attrs["_FillValue"]))


def _convert_whole_numbers(column: Variable, stored: Variable) -> Variable:
    """Convert a label of whole numbers to the integers or the text that `stored` has."""
    values, kind = np.asarray(column.values), np.asarray(stored.values).dtype.kind
    if kind not in "Oi" or values.dtype.kind == kind:
        return column
    integers = promotion.cast_numbers(values, np.dtype(np.int64))
    is_missing = np.isnan(column.physical(values))
    if not np.all((integers == values) | is_missing) or (kind == "i" and is_missing.any()):
        return column
    if kind == "i":
        return dataclasses.replace(column, values=integers)
    text = np.where(is_missing, np.array(None), integers.astype(str).astype(object))
    return dataclasses.replace(stored, values=text)


def _is_row_index(column: Variable, position: int) -> bool:
    """Whether it is an unnamed index equal to the feed's row numbers, which are not stored."""
    values, is_unnamed = np.asarray(column.values), column.form.get("name", "") is None
    if not (column.coordinate and is_unnamed and values.dtype.kind == "i"):
        return False
    if not np.array_equal(values, np.arange(position, position + len(values))):
        raise InputError(
            f"cannot append rows whose index does not count on from {position}, since the feed"
            " stores no index: use reset_index(drop=True), or name the index from the first batch"
        )
    return True


def _are_words(words: Any, row_count: int) -> bool:
    """One for all rows, or one for each. A sender's form may hold anything."""
    fits = isinstance(words, list) and len(words) in (1, row_count)
    return fits and all(word is None or isinstance(word, str) for word in words)


def _is_empty(values: NDArray[Any]) -> bool:
    if values.dtype.kind == "O":
        return all(word is None for word in values.flat)
    return values.dtype.kind in _MISSING and bool(np.isnan(values).all())
