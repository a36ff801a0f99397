"""Plain CSV: UTF-8, commas, ISO dates, empty gaps, and the fewest digits that give the value."""

import csv
import functools
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sidecode.formats import frames
from sidecode.formats.csv import guard
from sidecode.formats.lazy import contents, whole
from sidecode.formats.series import decode_values
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.forms import find_utc_offsets

_BATCH_ROWS = 1 << 14


def write(dataset: Dataset, path: Path) -> None:
    columns = list(contents(frames.as_table(dataset)))
    formatters = [_create_formatter(variable, array) for variable, array in columns]
    with path.open("w", encoding="utf-8", newline="") as file:
        # The csv module quotes a carriage return only if its own lines end in one.
        lines = SimpleNamespace(write=lambda line: file.write(line.removesuffix("\r\n") + "\n"))
        writer = csv.writer(lines, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(
            "" if v.form.get("name", "") is None else guard.added(v.name) for v, _ in columns
        )
        gaps = ["NaN" if array.dtype.kind in "iuf" else "" for _, array in columns]
        for box in _list_batches(columns[0][1]):
            pairs = zip(formatters, columns, strict=True)
            rows = zip(
                *(format_cells(array[box]) for format_cells, (_, array) in pairs), strict=True
            )
            writer.writerows(row if any(row) else gaps for row in rows)  # Readers skip empty rows.


def _list_batches(array: Array) -> list[tuple[slice]]:
    (row_count,) = array.shape
    starts = range(0, row_count, _BATCH_ROWS)
    return [(slice(start, min(start + _BATCH_ROWS, row_count)),) for start in starts]


def _create_formatter(variable: Variable, array: Array) -> Callable[[NDArray[Any]], list[str]]:
    """Return a function that formats a batch, with what depends on the whole column settled."""
    is_float = array.dtype.kind == "f" or variable.is_packed
    # Without a fraction in any row, ".0" tells a reader that the column is not of integers.
    keeps_point = is_float and not any(
        np.any(np.abs(np.modf(variable.physical(array[box]))[0]) > 0)
        for box in _list_batches(array)
    )
    return functools.partial(_cells, variable, unit=_unit(array), keeps_point=keeps_point)


def _unit(array: Array) -> Any:
    """The coarsest that spells all of a column's moments."""
    if array.dtype.kind not in "Mm":
        return None
    values = whole(array)
    known = values[~np.isnat(values)]
    units = ["D"] * (array.dtype == "M8[D]") + ["m"] * (array.dtype.kind == "m") + ["s", "ms", "us"]
    fitting = (u for u in units if np.all(known == known.astype(f"{array.dtype.kind}8[{u}]")))
    return next(fitting, "ns")


def _cells(variable: Variable, values: NDArray[Any], unit: Any, keeps_point: bool) -> list[str]:
    kind = values.dtype.kind
    if kind in "OSU":
        words = np.char.decode(values) if kind == "S" else values
        escape = str if variable.form.get("decimal") else guard.added
        return [escape(word or "") for word in words.tolist()]
    if kind == "M":
        gaps, cells = np.isnat(values), _moments(variable, values, unit)
    elif kind == "m" and variable.form.get("clock"):
        moments = np.datetime_as_string(np.datetime64(0, "D") + values, unit).tolist()
        gaps, cells = (
            np.isnat(values),
            [m[11:] if m[9:10] == "1" else f"24{m[13:]}" for m in moments],
        )
    else:
        series = decode_values(variable, values)
        gaps, cells = series.isna().to_numpy(), _format_numbers(series, keeps_point)
    return ["" if gap else cell for gap, cell in zip(gaps.tolist(), cells, strict=True)]


def _format_numbers(series: "pd.Series[Any]", keeps_point: bool) -> list[str]:
    if series.dtype.kind == "f":
        cells = series.to_numpy().astype(str).tolist()
        return [
            cell if keeps_point or cell == "-0.0" else cell.removesuffix(".0") for cell in cells
        ]
    return [f"{item:f}" if isinstance(item, Decimal) else str(item) for item in series.tolist()]


def _moments(variable: Variable, values: NDArray[Any], unit: Any) -> list[str]:
    """In local time, with its offset if there is a zone."""
    form = variable.form
    if "zone" not in form:
        return list(np.datetime_as_string(values, unit).tolist())
    if "changes" in form:
        minutes = find_utc_offsets(form, values)
    else:
        local = decode_values(variable, values).dt.tz_localize(None)
        minutes = ((local - values) // pd.Timedelta(minutes=1)).fillna(0).to_numpy(np.int64)
    moments = np.datetime_as_string(values + minutes.astype("m8[m]"), unit).tolist()
    return [moment + _offset(east) for moment, east in zip(moments, minutes.tolist(), strict=True)]


def _offset(east: int) -> str:
    return f"{'-' if east < 0 else '+'}{abs(east) // 60:02}:{abs(east) % 60:02}" if east else "Z"
