"""The format that a dataset was read from, and the file-level metadata that its writer needs.

Labels have no `form` of their own, so this is stored in that of the first measurement.
"""

import dataclasses
from collections.abc import Sequence

from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import labels_of
from sidecode_core import dtypes
from sidecode_core.dataset import Dataset
from sidecode_core.dataset.variable import MAX_FILL_COUNT, Attributes
from sidecode_core.errors import LimitError

_SECTIONS_BY_PATH = ("nodes", "links", "dims", "fields")


def create_dataset(
    choice: Choice,
    found: Sequence[Found],
    group_attrs: dict[str, Attributes],
    file_form: Attributes,
    is_table: bool = False,
) -> Dataset:
    """Return the dataset of a reader's variables. Empty entries of `file_form` are omitted."""
    for variable, _ in found:
        if len(variable.fills) > MAX_FILL_COUNT:
            raise LimitError(f"{variable.name!r} declares over {MAX_FILL_COUNT} missing values")
    dataset = choice.dataset(_demote_only_coordinate(found), group_attrs, is_table)
    labels = labels_of(dataset)
    if choice.columns:
        file_form = _select_paths(file_form, {*labels.attrs, *(v.name for v in labels.variables)})
    if not (file_form := {key: value for key, value in file_form.items() if value}):
        return dataset
    first = labels.measured[0]
    variables = [
        dataclasses.replace(first, form=first.form | {"file": file_form})
        if variable is first
        else variable
        for variable in labels.variables
    ]
    return Dataset(dataset.arrays, dataclasses.replace(labels, variables=variables))


def get_file_form(dataset: Dataset, format_name: str | None = None) -> Attributes:
    """Return the file-level metadata, or {} if `format_name` is given and is not the source's."""
    forms = (variable.form.get("file") for variable in labels_of(dataset).variables)
    file_form: Attributes = next((form for form in forms if isinstance(form, dict)), {})
    return file_form if format_name in (None, file_form.get("format")) else {}


def _select_paths(form: Attributes, paths: set[str]) -> Attributes:
    """Return `form` without what it says about the variables and groups that are not sent."""
    selected = dict(form)
    for key in form.keys() & _SECTIONS_BY_PATH:
        selected[key] = {path: entry for path, entry in form[key].items() if path in paths}
    if "records" in form:
        layouts = {name: _select_paths(layout, paths) for name, layout in form["records"].items()}
        selected["records"] = {name: layout for name, layout in layouts.items() if layout["fields"]}
    return selected


def _demote_only_coordinate(found: Sequence[Found]) -> Sequence[Found]:
    """A file's only numeric variable is its data, even if it has the name of its dimension."""
    numeric = [variable for variable, array in found if dtypes.is_real(array.dtype)]
    if len(numeric) != 1 or not numeric[0].coordinate:
        return found
    demoted = dataclasses.replace(numeric[0], coordinate=False)
    return [Found(demoted, item.array) if item.variable is numeric[0] else item for item in found]
