"""Moves variables between a dataset's arrays and its labels."""

import dataclasses
from collections.abc import Collection, Iterable

from sidecode.formats.lazy import contents, whole
from sidecode_core.dataset import Array, Dataset, Labels, Variable


def assemble_dataset(
    items: Iterable[tuple[Variable, Array]], carried_names: Collection[str], labels: Labels
) -> Dataset:
    """Return `items` as a dataset: those in `carried_names` as arrays, and all others as labels.

    `labels` supplies the groups' attributes and whether it is a table.
    """
    variables, arrays, carried = [], [], set(carried_names)
    for variable, array in items:
        if variable.name in carried:
            variables.append(dataclasses.replace(variable, values=None))
            arrays.append(array)
        else:
            variables.append(dataclasses.replace(variable, values=whole(array)))
    return Dataset(arrays, dataclasses.replace(labels, variables=variables))


def set_carried(dataset: Dataset, names: Collection[str]) -> Dataset:
    """Return `dataset` with the variables in `names` as arrays, and all others as labels."""
    if dataset.labels is None or set(names) == set(dataset.labels.names):
        return dataset
    return assemble_dataset(contents(dataset), names, dataset.labels)
