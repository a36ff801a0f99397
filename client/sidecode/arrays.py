"""What callers hand over, as arrays and datasets that can be sent, and the way back."""

import re
import sys
from collections.abc import Sequence
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sidecode import formats
from sidecode.formats.choice import Choice
from sidecode.formats.lazy import blaming, whole
from sidecode_core import dtypes
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError
from sidecode_core.header import check_shape, dtype_code

_MAX_EXACT_INTEGER = 2**53  # In a float64.
_INTEGER_TYPE = re.compile(r"u?int\d", re.IGNORECASE)


def as_array(values: ArrayLike) -> NDArray[Any]:
    """Return `values` as a plain array, unless that would lose a mask, digits or column names."""
    if _is_from(values, "torch", "Tensor"):
        values = _from_tensor(values)
    if hasattr(values, "__arrow_c_stream__") and hasattr(values, "columns"):
        raise InputError(
            f"a {type(values).__name__} would lose its column names and types as an array:"
            " pass table.to_pandas()"
        )
    _check_unmasked(values)
    try:
        converted = np.asanyarray(values)
    except ValueError:
        raise InputError("the values do not form a rectangular array") from None
    _check_unmasked(converted)  # A netCDF4 variable converts to a masked array.
    array = np.asarray(converted)
    dtype_code(array.dtype)
    check_shape(array.shape)
    if dtypes.is_float(array.dtype) and not isinstance(values, np.ndarray):
        _check_integers_kept(values, array)
    return array


def as_dataset(values: Any, columns: Sequence[str] | None = None, growing: bool = False) -> Dataset:
    """`columns` and `growing` are as in `files.load`."""
    choice = Choice.of(columns, growing)
    if adapter := _adapter(values):
        dataset: Dataset = adapter.from_object(values, choice)
        return dataset
    return choice.within(values if isinstance(values, Dataset) else Dataset([as_array(values)]))


def like(original: Any, dataset: Dataset) -> Any:
    """`dataset`, which was made from `original`, as the same kind of object."""
    if adapter := _adapter(original):
        return adapter.like(original, dataset)
    if isinstance(original, Dataset):
        return dataset
    values = whole(dataset.arrays[0])
    if _is_from(original, "torch", "Tensor"):
        return _to_tensor(values, original.device)
    return values


def as_object(dataset: Dataset) -> Any:
    """A numpy array, a pandas DataFrame or an xarray Dataset, whichever the labels call for."""
    if dataset.labels is None:
        return whole(dataset.arrays[0])
    with blaming("cannot rebuild the dataset"):
        return formats.module("frames" if dataset.labels.table else "fields").to_object(dataset)


def _check_unmasked(values: Any) -> None:
    """Refuse masked values, also in nested lists: `numpy.asarray` would expose what they hide."""
    if isinstance(values, list | tuple):
        if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, values))):
            for item in values:
                _check_unmasked(item)
    elif np.ma.is_masked(values):
        raise InputError(
            "a masked array needs its gaps as values: pass array.filled(numpy.nan),"
            " or array.filled(V) with fill=V"
        )


def _check_integers_kept(values: Any, array: NDArray[Any]) -> None:
    """Refuse integers that became the floats of `array`, where that changed a type or a value."""
    type_name = str(getattr(values, "dtype", getattr(values, "type", "")))  # pandas' or Arrow's.
    if isinstance(values, list | tuple):
        is_large = np.isfinite(array) & (np.abs(array.astype(np.float64)) >= _MAX_EXACT_INTEGER)
        originals = np.array(values, object)[is_large] if is_large.any() else ()
        for original, converted in zip(originals, array[is_large].tolist(), strict=True):
            if isinstance(original, Integral) and int(original) != converted:
                raise InputError(f"the integer {original} would be rounded in an array of floats")
    elif _INTEGER_TYPE.match(type_name) and np.isnan(array).any():
        raise InputError(
            "integers with missing values would become floats: pass a pandas.Series of dtype Int64"
        )


def _from_tensor(tensor: Any) -> NDArray[Any]:
    torch = sys.modules["torch"]
    with blaming("cannot use the tensor"):
        if tensor.dtype == torch.bfloat16:  # torch converts only numpy's own dtypes.
            bits = tensor.detach().resolve_neg().view(torch.int16)
            return np.asarray(bits.numpy(force=True)).view(dtypes.BFLOAT16)
        return np.asarray(tensor.numpy(force=True))


def _to_tensor(values: NDArray[Any], device: Any) -> Any:
    torch = sys.modules["torch"]
    if dtypes.is_bfloat16(values.dtype):
        return torch.as_tensor(values.view(np.int16), device=device).view(torch.bfloat16)
    return torch.as_tensor(values, device=device)


def _adapter(values: Any) -> ModuleType | None:
    if _is_from(values, "pandas", "DataFrame", "Series"):
        return formats.module("frames")
    if _is_from(values, "xarray", "DataArray", "Dataset", "DataTree"):
        return formats.module("fields")
    return None


def _is_from(values: Any, library: str, *kinds: str) -> bool:
    """Imports nothing: whoever has a library's object has imported the library."""
    return any(isinstance(values, getattr(sys.modules.get(library), kind, ())) for kind in kinds)
