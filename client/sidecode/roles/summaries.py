"""Attributes that summarize values, and so disclose what `columns` or noise should withhold."""

import dataclasses
import re
from collections.abc import Collection, Mapping

from sidecode_core.dataset import Labels
from sidecode_core.dataset.variable import Attributes

_STATISTIC_ATTRIBUTE = re.compile(
    r"(actual|data)_?(range|min|max|mean)\w*|statistics_\w+|min(imum)?|max(imum)?|mean",
    re.IGNORECASE,
)


def remove_notes(attrs: Mapping[str, Attributes], is_table: bool) -> dict[str, Attributes]:
    """Return the groups' `attrs` without the text around a table, which may hold its totals."""

    def is_note(key: str, value: object) -> bool:
        has_figures = is_table or any(map(str.isdigit, str(value)))
        return key == "footer" or (key == "title" and has_figures)

    return {
        group: {key: value for key, value in entries.items() if not is_note(key, value)}
        for group, entries in attrs.items()
    }


def remove_summaries(labels: Labels, names: Collection[str]) -> Labels:
    """Return `labels` without notes, and without the statistics of the variables in `names`."""
    variables = [
        dataclasses.replace(variable, attrs=_remove_statistics(variable.attrs))
        if variable.name in names
        else variable
        for variable in labels.variables
    ]
    attrs = remove_notes(labels.attrs, labels.table)
    attrs = {group: _remove_statistics(entries) for group, entries in attrs.items()}
    attrs = {group: entries for group, entries in attrs.items() if entries or group}
    return dataclasses.replace(labels, variables=variables, attrs=attrs)


def _remove_statistics(attrs: Attributes) -> Attributes:
    return {key: value for key, value in attrs.items() if not _STATISTIC_ATTRIBUTE.fullmatch(key)}
