"""The index and coordinates that go along with the columns that a caller names."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sidecode.formats.lazy import whole
from sidecode.roles import Evidence, Role
from sidecode.roles.metadata import get_position_axis, is_numeric
from sidecode.roles.references import (
    ReferenceResolver,
    get_group,
    get_short_name,
    iterate_enclosing_groups,
)
from sidecode.roles.text import is_time_text
from sidecode.roles.values import (
    MIN_EVIDENCE_VALUES,
    check_name_evidence,
    is_named_timestamp,
    is_ordered,
)
from sidecode_core.dataset import Array, Variable, clock
from sidecode_core.dataset.names import (
    find_time_parts,
    is_plain_time_name,
    is_row_time_name,
    is_time_name,
    normalize_name,
)

Contents = Sequence[tuple[Variable, Array]]
Axes = frozenset[str | int]

# A row's own date has a plain name. One such as `hire_date` may be of some other event.
_OTHER_DATE_WORD = re.compile(r"date(?!time)|year|day")
_PERSONAL_DATE_WORD = re.compile(r"birth|death|(^|_)(born|died|dob)(_|$)")


def find_locators(
    contents: Contents, evidence: Mapping[str, Evidence], names: Collection[str], growing: bool
) -> set[str]:
    """Return the names of the variables that say where and when those in `names` were measured.

    With `growing`, the order of the rows has no effect, so that all batches of a feed agree.
    """
    contents_by_group = defaultdict(list)
    axes_by_group: dict[str, Axes] = defaultdict(frozenset)
    for variable, array in contents:
        contents_by_group[get_group(variable)].append((variable, array))
        if variable.name in names:
            axes_by_group[get_group(variable)] |= _get_axes(variable, array)
    axis_names = Axes().union(*axes_by_group.values())
    # A dimension scale may be in any group.
    locators = {it.name for it, _ in contents if it.coordinate and it.name in axis_names}
    for selected_group, axes in axes_by_group.items():
        groups = [
            [item for item in contents_by_group[group] if _get_axes(*item) <= axes]
            for group in iterate_enclosing_groups(selected_group)
        ]
        locators.update(it.name for group in groups for it, _ in group if it.coordinate)
        locators.update(next(filter(None, map(_find_position, groups)), ()))
        for axis in axes:
            times = (_find_time_columns(group, axis, evidence, growing) for group in groups)
            locators.update(next(filter(None, times), ()))

    resolver = ReferenceResolver(variable for variable, _ in contents)
    pending = {*names, *locators}
    while pending:  # A coordinate has bounds, which may have formula terms.
        pending = set[str]().union(*map(resolver.find_references, pending)) - locators
        locators |= pending
    return locators


def _get_axes(variable: Variable, array: Array) -> Axes:
    """Return each axis's name, or its length if it has no name."""
    return frozenset(dim or length for dim, length in zip(variable.dims, array.shape, strict=False))


def _find_position(contents: Contents) -> set[str]:
    """Return the latitude and the longitude, if there are both: `long` alone is no longitude."""
    axis_by_name = {
        variable.name: axis
        for variable, array in contents
        if is_numeric(array) and (axis := get_position_axis(get_short_name(variable)))
    }
    return set(axis_by_name) if len(set(axis_by_name.values())) == 2 else set()


def _find_time_columns(
    contents: Contents, axis: str | int, evidence: Mapping[str, Evidence], growing: bool
) -> set[str]:
    """Return the columns that give each row's time. Other dates, such as birthdays, are data."""
    columns = [item for item in contents if _get_axes(*item) == {axis} and not item[1].shape[1:]]
    part_names = set(find_time_parts(get_short_name(variable) for variable, _ in columns).values())
    candidates = []
    for index, (variable, array) in enumerate(columns):
        name = get_short_name(variable)
        if variable.coordinate or _holds_times(variable, array, evidence[variable.name]):
            label = dataclasses.replace(variable, values=whole(array))
            is_named = is_row_time_name(name) or name in part_names
            if is_named or variable.coordinate or _is_row_time(label, index == 0, growing):
                candidates.append(label)
    if timeline := clock.find_timeline(candidates):
        return {variable.name for variable in timeline.variables}
    # Elapsed seconds, years alone, or dates as text in an unknown format.
    return {variable.name for variable in candidates}


def _holds_times(variable: Variable, array: Array, evidence: Evidence) -> bool:
    name = get_short_name(variable)
    if array.dtype.kind in "Mm":
        return True
    if not is_numeric(array):
        has_time_name = evidence.role is Role.TIME or is_time_name(name) or is_row_time_name(name)
        return has_time_name and is_time_text(array)
    if evidence.role is not Role.TIME:
        return is_named_timestamp(variable, array)
    is_certain = check_name_evidence(evidence, variable, array) == Evidence(Role.TIME)
    return is_certain or is_plain_time_name(name)


def _is_row_time(label: Variable, is_first_column: bool, growing: bool) -> bool:
    """Return whether the rows are in the order of `label`. If they cannot tell, its name does."""
    values, words = np.asarray(label.values), normalize_name(get_short_name(label))
    if _PERSONAL_DATE_WORD.search(words):
        return False
    is_other_date = bool(_OTHER_DATE_WORD.search(words))
    if growing or values.size < MIN_EVIDENCE_VALUES:
        return is_first_column or not is_other_date
    if is_first_column and not is_other_date:
        return True
    moments = clock.moments([label])
    if moments is None:  # Text in an unknown format has no order to test.
        return is_ordered(values) if values.dtype.kind in "iufm" else is_first_column
    return is_ordered(moments)
