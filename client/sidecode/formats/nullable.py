"""Nullable integers and booleans, stored as plain integers with a `_FillValue`."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.formats.choice import Found
from sidecode_core.dataset import Variable
from sidecode_core.dataset.promotion import get_null_fill

# Integers of magnitude 2**63 that are this far apart are exact in float64.
_FILL_SPACING = 2048


def encode_nullable(name: str, values: NDArray[Any], missing_mask: NDArray[np.bool_]) -> Found:
    """Widen `values`, so that the fill is far from them and the same in every batch."""
    fill = get_null_fill(values.dtype)
    if fill in (valid_values := values[~missing_mask].astype(fill.dtype)):
        used = set(valid_values.tolist())
        candidates = itertools.count(int(fill), _FILL_SPACING)
        fill = fill.dtype.type(next(value for value in candidates if value not in used))
    form = {"exact": True} if values.dtype.kind == "b" else {}
    variable = Variable(name, ("row",), attrs={"_FillValue": fill}, form=form)
    return Found(variable, np.where(missing_mask, fill, values.astype(fill.dtype)))
