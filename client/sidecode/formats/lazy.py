"""Arrays that stay in their files until a box is asked for."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import chunks, dtypes, npy
from sidecode_core.chunks import Box, Shape
from sidecode_core.dataset import Array, Dataset, Labels, Variable
from sidecode_core.dataset.byte_order import cast_array
from sidecode_core.dataset.variable import Attributes
from sidecode_core.errors import InputError, SidecodeError
from sidecode_core.marks import NO_MARKS


@dataclass(frozen=True, eq=False)
class Lazy:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Box], Any]

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        try:
            return np.asarray(self.read(box), self.dtype)
        except SidecodeError:  # From a nested array, so the message is complete.
            raise
        except Exception:
            with blaming("cannot read the values"):
                raise


@contextlib.contextmanager
def blaming(what: str) -> Iterator[None]:
    """A format's library may raise anything for a damaged file, or for what it cannot hold."""
    try:
        yield
    except InputError as fault:
        raise type(fault)(f"{what}: {fault}") from None
    except SidecodeError:
        raise
    except Exception as fault:
        reason = getattr(fault, "strerror", None) or str(fault) or type(fault).__name__
        raise InputError(f"{what}: {reason.splitlines()[0]}") from fault


def whole(array: Array) -> NDArray[Any]:
    return np.asarray(array[chunks.whole(array.shape)], array.dtype)


def labels_of(dataset: Dataset) -> Labels:
    """For a format in which even a plain array needs a name."""
    return dataset.labels or Labels([Variable("values", ("",) * len(dataset.arrays[0].shape))])


def check_paths(dataset: Dataset) -> None:
    """For a format with groups, in which a name is a path."""
    labels = labels_of(dataset)
    for variable in labels.variables if labels.table else ():
        if "/" in variable.name:
            raise InputError(f"a name in this format cannot hold '/', as {variable.name!r} does")


def unname_conflicting_dims(
    items: Iterable[tuple[Variable, Array]],
) -> Iterator[tuple[Variable, Array]]:
    """For a format that lets two axes of different lengths have one name. The first keeps it."""
    lengths: dict[str, int] = {}
    for variable, array in items:
        axes = zip(variable.dims, array.shape, strict=True)
        dims = tuple(dim if lengths.setdefault(dim, size) == size else "" for dim, size in axes)
        yield replace(variable, dims=dims), array


def contents(dataset: Dataset) -> Iterator[tuple[Variable, Array]]:
    """Each variable with its values, measurement or label."""
    arrays = iter(dataset.arrays)
    for variable in labels_of(dataset).variables:
        yield variable, next(arrays) if variable.values is None else variable.values


def iterate_slabs(array: Array) -> Iterator[NDArray[Any]]:
    """Yield all values of `array` in C order, in bounded memory."""
    return (np.asarray(array[box], array.dtype) for box in npy.slabs(array.shape))


def bare(variable: Variable, array: Array) -> Array:
    """Return `array` for a format without attributes: unpacked, with NaN for missing values.

    An array that is not packed keeps its dtype, unless it has integers and a value is missing.
    """
    has_encoding = variable.is_packed or variable.fills or variable.marks != NO_MARKS
    if not dtypes.is_real(array.dtype) or not has_encoding:
        return array
    dtype = variable.physical(np.zeros(0, array.dtype)).dtype
    if not variable.is_packed:
        if dtypes.is_float(array.dtype):
            dtype = array.dtype
        elif not any(variable.find_missing(slab).any() for slab in iterate_slabs(array)):
            return array

    def read_box(box: Box) -> NDArray[Any]:
        stored = np.asarray(array[box])
        if not variable.is_packed and not is_exact_as_float(variable, stored):
            raise InputError(
                f"{variable.name!r} has missing values and integers that float64 would round:"
                " use a format with attributes, such as .nc"
            )
        return variable.physical(stored)

    return Lazy(array.shape, dtype, read_box)


def widen_bfloat16(dataset: Dataset) -> Dataset:
    """For a format without bfloat16: float32 holds each value exactly."""

    def widen_value(value: Any) -> Any:
        is_narrow = hasattr(value, "dtype") and dtypes.is_bfloat16(value.dtype)
        return cast_array(value, np.dtype(np.float32)) if is_narrow else value

    def widen_attributes(attrs: Attributes) -> Attributes:
        return {key: widen_value(value) for key, value in attrs.items()}

    if (labels := dataset.labels) is not None:
        variables = [
            replace(old, values=widen_value(old.values), attrs=widen_attributes(old.attrs))
            for old in labels.variables
        ]
        attrs = {group: widen_attributes(entries) for group, entries in labels.attrs.items()}
        labels = replace(labels, variables=variables, attrs=attrs)
    return Dataset(list(map(widen_value, dataset.arrays)), labels)


def is_exact_as_float(variable: Variable, stored: NDArray[Any]) -> bool:
    """Return whether float64 represents every value of `stored` that is not missing."""
    if stored.dtype.kind not in "iu" or stored.itemsize < 8:
        return True
    present = stored[~variable.find_missing(stored)]
    floats = present.astype(np.float64)
    if (floats >= float(np.iinfo(stored.dtype).max)).any():
        return False
    return np.array_equal(floats.astype(stored.dtype), present)


def pad_byte_strings(variable: Variable, array: Array) -> Array:
    """Return an array of `bytes` objects as fixed-length strings, and any other as it is."""
    if array.dtype.kind != "O" or not any(isinstance(it, bytes) for it in whole(array).flat):
        return array
    strings = [string or b"" for string in whole(array).flat]
    if any(string.endswith(b"\0") for string in strings):
        raise InputError(f"{variable.name!r} has bytes that end in NUL, which this format drops")
    return np.array(strings, np.bytes_).reshape(array.shape)
