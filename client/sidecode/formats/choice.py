"""The layout of a dataset: the variables that the codecs carry, and the labels, kept exactly.

A carried variable may be exact too: `sidecode.targets` decides that.
"""

import dataclasses
import math
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode.formats import cf
from sidecode.formats.lazy import contents, whole
from sidecode.roles import Evidence
from sidecode.roles.classification import find_label_priority
from sidecode.roles.locators import find_locators
from sidecode.roles.metadata import find_metadata_evidence, find_structural_names
from sidecode.roles.summaries import remove_notes
from sidecode_core.dataset import Array, Dataset, Labels, Variable, columns, container, packing
from sidecode_core.dataset.variable import Attributes
from sidecode_core.errors import InputError, LimitError
from sidecode_core.header import check_shape


class Found(NamedTuple):
    """A variable as a reader finds it. Its values are read only if they are a label's."""

    variable: Variable
    array: Array


@dataclass(frozen=True)
class Choice:
    columns: Sequence[str] = ()
    growing: bool = False  # A batch of a feed: all must be chosen alike, whatever their values.
    csv: Sequence[str] = ()  # Hints, as `formats.csv.hints` reads them.

    @classmethod
    def of(
        cls, columns: Sequence[str] | None, growing: bool, csv: Sequence[str] | None = None
    ) -> "Choice":
        return cls(_texts(columns), growing, _texts(csv))

    def dataset(
        self, found: Sequence[Found], attrs: dict[str, Attributes], table: bool = False
    ) -> Dataset:
        found = [Found(*cf.as_meant(*each)) for each in found]
        self._check_names([variable.name for variable, _ in found])
        structural_names = find_structural_names(found)
        evidence = find_metadata_evidence(found, structural_names)
        if self.columns:
            named = set(self.columns)
            selected = named | find_locators(found, evidence, named, self.growing)
            found = [
                Found(variable, array)
                for variable, array in found
                if variable.name in named or (variable.name in selected and not _foreign(array))
            ]
            structural_names |= selected - named
            attrs = remove_notes(_select_groups(attrs, selected), table)
        numeric = [item for item in found if item.variable.name not in structural_names]
        if not numeric:
            names = self.columns or [variable.name for variable, _ in found]
            raise InputError(f"no numbers to send in {_listed(list(names)) or 'it'}")
        carried = self._select_carried(numeric, evidence)
        variables, arrays = [], []
        for variable, array in found:
            if variable.name in carried:
                check_shape(array.shape)
                variables.append(variable)
                arrays.append(array)
            else:
                variables.append(dataclasses.replace(variable, values=_exact(variable, array)))
        attrs = {group: each for group, each in attrs.items() if each or group}
        return Dataset(arrays, Labels(variables, attrs, table))

    def within(self, dataset: Dataset) -> Dataset:
        """Of a dataset whose measurements have been chosen before."""
        if not self.columns:
            return dataset
        if dataset.labels is None:
            raise InputError(f"a plain array has no column {self.columns[0]!r}")
        found = [Found(dataclasses.replace(v, values=None), a) for v, a in contents(dataset)]
        return self.dataset(found, dataset.labels.attrs, dataset.labels.table)

    def _check_names(self, names: list[str]) -> None:
        counts = Counter(names)
        if len(counts) < len(names):
            raise InputError(f"two columns are named {counts.most_common(1)[0][0]!r}")
        for name in self.columns:
            if name not in counts:
                raise InputError(f"there is no column {name!r}, only {_listed(names)}")

    def _select_carried(
        self, numeric: Sequence[Found], evidence: Mapping[str, Evidence]
    ) -> set[str]:
        priorities = {
            it.name: find_label_priority(it, array, evidence[it.name], self.growing)
            for it, array in numeric
        }
        lowest = min(priorities.values())  # A dataset needs one array, even if all of it is exact.
        carried = {name for name, priority in priorities.items() if priority == lowest}
        if len(carried) > container.MOST_ARRAYS:
            raise LimitError(f"{len(carried):,} variables: the limit is {container.MOST_ARRAYS:,}")
        return carried


def _texts(given: Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given or ()))


def _select_groups(attrs: dict[str, Attributes], names: set[str]) -> dict[str, Attributes]:
    """Return the attributes of the root and of the groups that contain a variable of `names`."""
    groups = {""}
    for path in names:
        while (path := posixpath.dirname(path).strip("/")) not in groups:
            groups.add(path)
    return {group: entries for group, entries in attrs.items() if group in groups}


def _exact(variable: Variable, array: Array) -> NDArray[Any]:
    if math.prod(array.shape) * 8 > packing.MOST_BYTES:
        raise LimitError(f"{variable.name!r} is too large for a label: name the columns to send")
    values = whole(array)
    if held := _foreign(values):
        raise InputError(
            f"{variable.name!r} holds {held}, which cannot be sent: name the columns to send"
        )
    return values.astype(object) if values.dtype.kind == "T" else values


def _foreign(array: Array) -> str:
    """What it holds that a label cannot, if anything."""
    if array.dtype.kind != "O":
        return "" if array.dtype.kind == "T" or columns.can_hold(array.dtype) else str(array.dtype)
    kinds = set(map(type, whole(array).flat)) - {str, np.str_, type(None)}
    return ", ".join(sorted(kind.__name__ for kind in kinds))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20])) + ("..." if names[20:] else "")
