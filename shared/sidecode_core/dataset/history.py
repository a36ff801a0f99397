"""Descriptive attributes, such as `history`, that change between the batches of a feed.

The joined dataset has the first batch's attributes, and lists later values in one global attribute.
"""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from sidecode_core.dataset import Labels
from sidecode_core.dataset.attributes import to_json
from sidecode_core.dataset.joining import SEMANTIC_ATTRIBUTES
from sidecode_core.dataset.promotion import adapt_to_dtype

CHANGES_ATTRIBUTE = "attribute_changes"  # Lines of JSON.


def find_attribute_changes(before: Labels, after: Labels) -> list[dict[str, Any]]:
    """Return each descriptive attribute that differs, with its new value: None if it is gone."""
    old, new = _collect_attributes(before), _collect_attributes(after)
    return [
        {scope: name, "attribute": key, "value": new.get((scope, name, key))}
        for scope, name, key in old | new
        if repr(old.get((scope, name, key))) != repr(new.get((scope, name, key)))
    ]


def join_batches(
    batches: Sequence[Labels], first_rows: Sequence[int], dtypes: Sequence[np.dtype[Any]]
) -> Labels:
    """Concatenate stored `batches`, which begin at `first_rows`. No mismatch is an error.

    `dtypes` are those of the joined data variables.
    """
    joined = Labels.concatenate(batches, validate=False) if len(batches) > 1 else batches[0]
    adapted = dict(zip(joined.measured, map(adapt_to_dtype, joined.measured, dtypes), strict=True))
    variables = [adapted.get(variable, variable) for variable in joined.variables]
    joined = dataclasses.replace(joined, variables=variables)
    lines = [
        json.dumps({"row": row, **change})
        for row, pair in zip(first_rows[1:], itertools.pairwise(batches), strict=True)
        for change in find_attribute_changes(*pair)
    ]
    if not lines:
        return joined
    root = joined.attrs.get("", {})
    earlier = [str(root[CHANGES_ATTRIBUTE])] if CHANGES_ATTRIBUTE in root else []
    root = root | {CHANGES_ATTRIBUTE: "\n".join(earlier + lines)}
    return dataclasses.replace(joined, attrs=joined.attrs | {"": root})


def _collect_attributes(labels: Labels) -> dict[tuple[str, str, str], Any]:
    of_groups = {
        ("group", group, key): to_json(value)
        for group, attrs in labels.attrs.items()
        for key, value in attrs.items()
    }
    return of_groups | {
        ("variable", variable.name, key): to_json(value)
        for variable in labels.variables
        for key, value in variable.attrs.items()
        if key not in SEMANTIC_ATTRIBUTES
    }
