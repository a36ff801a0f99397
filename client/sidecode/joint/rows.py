"""What callers hand over as rows, checked."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sidecode.joint.losses import Array
from sidecode_core import dtypes
from sidecode_core.errors import InputError
from sidecode_core.joint.network import batches

_LARGEST = 1e30  # A sum of such values still fits a float32.


def as_numbers(given: Any, what: str) -> Array:
    """Of an array, a table, a list or a torch tensor. An array of numbers is not copied."""
    if hasattr(given, "detach"):
        given = given.detach().cpu().double()
    if hasattr(given, "toarray"):
        raise InputError(f"sparse {what} are not supported: call toarray()")
    if np.ma.is_masked(given):
        raise InputError(f"the {what} have masked values: fill them, or leave those rows out")
    try:
        array = np.asarray(given)
        array = array.astype(np.float64) if array.dtype.kind in "Ob" else array
    except (TypeError, ValueError) as fault:
        raise InputError(f"the {what} are not a rectangular array of numbers: {fault}") from None
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split the {what} into their two parts")
    if not dtypes.is_real(array.dtype):
        raise InputError(f"the {what} must be real numbers, not {array.dtype}")
    return array


def as_rows(given: ArrayLike, width: int | None = None) -> Array:
    """The errors have the words that scikit-learn's have."""
    rows = as_numbers(given, "rows")
    if rows.ndim != 2:
        raise InputError(f"X has shape {rows.shape}. Reshape your data to (rows, features)")
    if not (found := rows.shape[1]):
        raise InputError(
            f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    if width not in (None, found):
        raise InputError(
            f"X has {found} features, but JointQuantizer is expecting {width} features as input"
        )
    check_finite(rows, "the rows")
    return rows


def as_side(given: ArrayLike) -> Array:
    """Side rows of any shape, flattened."""
    side = np.atleast_1d(as_numbers(given, "side rows"))
    return side.reshape(len(side), int(np.prod(side.shape[1:])))


def check_finite(rows: Array, what: str) -> None:
    for part in batches(*rows.shape):
        usable = np.abs(rows[part]) <= np.float64(_LARGEST)
        if not usable.all():
            row, column = np.argwhere(~usable)[0] + (part.start, 0)
            raise InputError(
                f"{what} must have no NaN, infinity or value past {_LARGEST:g}, and row {row} has"
                f" {rows[row, column]:g} in column {column}"
            )


def column_names(given: object) -> list[str] | None:
    """Of a table whose columns are named by text."""
    names = list(getattr(given, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
