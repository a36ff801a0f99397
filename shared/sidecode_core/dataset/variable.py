"""One column of a table, or one variable of a file of fields."""

import contextlib
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.marks import Marks, Mask

Attributes = dict[str, Any]

MAX_FILL_COUNT = 256
CF_FILL_ATTRIBUTES = ("_FillValue", "missing_value")
# What GDAL, rasterio, HDF-EOS, GPM and others call the same attribute.
_NO_DATA_ATTRIBUTE = re.compile(
    r"_*(no[_ ]?data([_ ]?val(ue)?s?)?|(fill|(code)?missing)[_ ]?values?)", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Variable:
    """Attributes follow the CF conventions. Text is an array of objects: str, or None in a gap."""

    name: str
    dims: tuple[str, ...]  # "" for an axis that has no name.
    values: NDArray[Any] | None = None  # None for a measurement: those are in `Dataset.arrays`.
    coordinate: bool = False  # A table's index is one.
    attrs: Attributes = field(default_factory=dict)
    form: Attributes = field(default_factory=dict)  # What only its writer needs: a time zone, say.

    @property
    def fills(self) -> list[Any]:
        """The stored values that mark missing data.

        `form["fill_value"]` is what the file's library returns for an element that was never
        written, where no attribute declares it.
        """
        fills = [fill for key in CF_FILL_ATTRIBUTES for fill in self._get_numbers(key)]
        for key, value in self.attrs.items():
            if key not in CF_FILL_ATTRIBUTES and is_fill_attribute(key):
                fills += _parse_number(value) if isinstance(value, str) else to_numbers(value)
        return list(dict.fromkeys(to_numbers(self.form.get("fill_value")) + fills))

    @property
    def marks(self) -> Marks:
        """The values that a codec must keep exactly, and must not produce from other values."""
        limits = self._get_library_limits()
        if not limits or not any(map(math.isfinite, limits)):
            limits = self._get_attribute_limits()
        return self._create_marks(limits)

    def find_missing(self, stored: NDArray[Any]) -> Mask:
        """Return the mask of the fill values in `stored`, and of those outside the valid range.

        The valid range does not apply to a coordinate, which by CF has no missing values.
        """
        marks = self._create_marks(self._get_library_limits() or self._get_attribute_limits())
        marks = marks._replace(fills=(*marks.fills, *filter(math.isinf, self.fills)))
        mask = (Marks(marks.fills) if self.coordinate else marks).among(stored)
        return np.zeros(stored.shape, bool) if mask is None else mask

    @property
    def scale(self) -> float:
        return self._number("scale_factor") or 1.0

    @property
    def offset(self) -> float:
        return self._number("add_offset") or 0.0

    @property
    def is_packed(self) -> bool:
        return (self.scale, self.offset) != (1.0, 0.0)

    def physical(self, stored: NDArray[Any]) -> NDArray[np.floating[Any]]:
        """Return `stored` in physical units, with NaN for the missing values."""
        values = stored.astype(np.float64 if self.is_packed else np.result_type(stored, np.float32))
        if dtypes.is_real(stored.dtype):
            values[self.find_missing(stored)] = np.nan
        if self.is_packed:
            with np.errstate(over="ignore", invalid="ignore"):
                values *= self.scale
                values += self.offset
        return values

    def _create_marks(self, limits: list[Any]) -> Marks:
        fills = tuple(filter(math.isfinite, self.fills))[:MAX_FILL_COUNT]
        return Marks(fills, *limits) if limits[0] < limits[1] else Marks(fills)

    def _get_library_limits(self) -> list[Any]:
        """`form["valid_range"]` is what the file's library applies, if the attributes differ."""
        limits = to_numbers(self.form.get("valid_range"))
        return limits if len(limits) == 2 else []

    def _get_attribute_limits(self) -> list[Any]:
        limits = self._get_numbers("valid_range")
        if len(limits) != 2:
            limits = [*self._get_numbers("valid_min"), -math.inf][:1]
            limits += [*self._get_numbers("valid_max"), math.inf][:1]
        # Floats on packed integers are, by an old convention, in physical units.
        if self.is_packed and all(isinstance(limit, float) for limit in limits):
            limits = [(limit - self.offset) / self.scale for limit in limits]
            return limits if self.scale > 0 else limits[::-1]
        return limits

    def _number(self, key: str) -> float | None:
        numbers = self._get_numbers(key)
        return float(numbers[0]) if len(numbers) == 1 and math.isfinite(numbers[0]) else None

    def _get_numbers(self, key: str) -> list[Any]:
        return to_numbers(self.attrs.get(key))


def is_fill_attribute(key: str) -> bool:
    return _NO_DATA_ATTRIBUTE.fullmatch(key) is not None


def to_numbers(value: Any) -> list[Any]:
    """Return the numbers in an attribute's `value`, which may have any type."""
    if value is None:
        return []
    items = value[: MAX_FILL_COUNT + 1] if isinstance(value, list | tuple) else [value]
    arrays = (np.ravel(item) for item in items if not isinstance(item, list | tuple))
    return [
        number
        for array in arrays
        if dtypes.is_real(array.dtype)
        for number in array[: MAX_FILL_COUNT + 1].tolist()
    ]


def _parse_number(text: str) -> list[Any]:
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return to_numbers(number_type(text))
    return []
