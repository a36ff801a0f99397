"""CSV: in as people save it, and out plain."""

import dataclasses
from pathlib import Path

from sidecode.formats.choice import Choice, Found
from sidecode.formats.csv import dates, guard, hints, numbers, sheet
from sidecode.formats.csv.cells import Cells, matches
from sidecode.formats.csv.missing import get_status_pattern
from sidecode.formats.csv.writing import write
from sidecode.formats.series import column
from sidecode.roles.metadata import is_label_name
from sidecode_core.dataset import Dataset

__all__ = ["read", "write"]


def read(path: Path, choice: Choice) -> Dataset:
    said = hints.parse(choice.csv)
    table = sheet.read(path, said.encoding)
    columns = [dataclasses.replace(c, missing_words=said.missing_words) for c in table.columns]
    columns = [numbers.mark_missing_words(c) if _is_measured(c, choice) else c for c in columns]
    text_names = said.text_columns.difference(choice.columns or ())
    typed_columns = [cells for cells in columns if cells.name not in text_names]
    marks = numbers.Marks(typed_columns, table.separator, said.mark)
    found = []
    for at, cells in enumerate(columns):
        if cells.name in text_names:
            variable, array = column(cells.name, guard.removed(cells.text))
        else:
            variable, array = dates.parse(cells, said.first) or _parse_numbers_or_text(
                cells, marks, choice, said.allows_rounding
            )
        attrs = {"units": cells.units}
        if array.dtype.kind in "iuf":
            attrs["missing_value_text"] = ", ".join(cells.list_missing_words())
        attrs = variable.attrs | {key: text for key, text in attrs.items() if text}
        variable = dataclasses.replace(variable, attrs=attrs)
        if at == 0 and table.has_row_names:
            form = variable.form | {"name": None}
            variable = dataclasses.replace(variable, coordinate=True, form=form)
        found.append(Found(variable, array))
    measured_columns = [cells for cells in typed_columns if _is_measured(cells, choice)]
    numeric_names = {variable.name for variable, array in found if array.dtype.kind in "iuf"}
    if not any(cells.name in numeric_names for cells in measured_columns):
        for cells in measured_columns:
            numbers.check_precision(cells, marks)
    # They may hold figures of the columns that were not asked for.
    notes = {} if choice.columns else {"title": table.title, "footer": table.footer}
    return choice.dataset(
        found, {"": {key: text for key, text in notes.items() if text}}, table=True
    )


def _is_measured(cells: Cells, choice: Choice) -> bool:
    """A stray word among measurements is a gap or an error. Among ids, it makes them all text."""
    return cells.name in choice.columns if choice.columns else not is_label_name(cells.name)


def _parse_numbers_or_text(
    cells: Cells, marks: numbers.Marks, choice: Choice, allows_rounding: bool
) -> Found:
    is_measured = _is_measured(cells, choice)
    if found := numbers.parse(cells, marks, is_measured, choice.growing, allows_rounding):
        return found
    # Only the feed knows whether "unknown" in every row of a batch is text or a gap.
    status_pattern = get_status_pattern(is_measurement=cells.has_units)
    may_be_gaps = choice.growing and matches(cells.present, status_pattern).all()
    form = {"missing_text": True} if may_be_gaps else {}
    return column(cells.name, guard.removed(cells.text), **form)
