"""What a variable declares to be missing: its fill values, and all outside its valid range."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes

Mask = NDArray[np.bool_]

_MAX_COMPARISON_COUNT = 8  # With more fills, `numpy.isin` needs less memory than a mask for each.


class Marks(NamedTuple):
    """In stored units."""

    fills: tuple[float, ...] = ()
    low: float = -math.inf
    high: float = math.inf

    def with_fill(self, fill: float | None) -> "Marks":
        return self if fill is None else self._replace(fills=(*self.fills, fill))

    @np.errstate(over="ignore")
    def among(self, values: NDArray[Any]) -> Mask | None:
        """None if there is none. They are compared in the array's own dtype, as readers do."""
        is_float = dtypes.is_float(values.dtype)
        cast = values.dtype.type if is_float else int
        fills = [cast(it) for it in self.fills if is_float or float(it).is_integer()]
        if len(fills) > _MAX_COMPARISON_COUNT:
            if not is_float:
                limits = np.iinfo(values.dtype)
                fills = [fill for fill in fills if limits.min <= fill <= limits.max]
            masks = [np.isin(values, np.array(fills, values.dtype))]
        else:
            masks = [values == fill for fill in fills]
        if self.low > -math.inf:
            masks.append(values < (cast(self.low) if is_float else math.ceil(self.low)))
        if self.high < math.inf:
            masks.append(values > (cast(self.high) if is_float else math.floor(self.high)))
        mask = np.asarray(functools.reduce(np.logical_or, masks) if masks else False)
        return mask if mask.any() else None

    @np.errstate(over="ignore", invalid="ignore")
    def near(self, values: NDArray[Any], reach: float) -> Mask:
        """The values that an error of `reach` could turn into missing ones."""
        near = np.zeros(values.shape, bool)
        for mark in filter(math.isfinite, (*self.fills, self.low, self.high)):
            near |= np.abs(values - np.float64(mark)) <= reach
        return near

    @np.errstate(over="ignore")
    def avoided_by(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each of `values`, or else one next to it that is not missing."""
        if self.among(values) is None:
            return values
        kind: Any = values.dtype.type
        is_float = dtypes.is_float(values.dtype)
        span = np.finfo(kind) if is_float else np.iinfo(kind)
        least, most = (float(it) if is_float else int(it) for it in (span.min, span.max))
        low, high = (min(max(end, least), most) for end in (self.low, self.high))
        if not is_float:
            low, high = math.ceil(low), math.floor(high)
        values = values.clip(kind(low), kind(high)).astype(kind, copy=False)
        # Away from the nearer end, and always the same way, since fills may be neighbours.
        ends = np.where(values < low / 2 + high / 2, kind(high), kind(low))
        for _ in self.fills:
            if (hits := Marks(self.fills).among(values)) is None:
                break
            at, end = values[hits], ends[hits]
            values[hits] = np.nextafter(at, end) if is_float else at + (at < end) - (at > end)
        return values


NO_MARKS = Marks()
