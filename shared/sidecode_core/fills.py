"""Detection of undeclared fill values (sentinels) at the ends of an array's range."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes

# Conventional sentinels, which may have either sign.
_DECIMAL_SENTINELS = (
    *(
        float(f"{'9' * digit_count}.{fraction}")
        for digit_count in range(2, 11)
        for fraction in ("0", "9", "99", "999")
        if fraction == "0" or digit_count + len(fraction) <= 7
    ),
    *(float(f"1e{exponent}") for exponent in range(10, 39)),
    *(999.25, 7777.0, 8888.0, 9.99e8, 9.999e20, 9.99e33, 9.969209968386869e36, 9.96921e36),
    *(9.969e36, float(np.finfo(np.float32).max)),
)
# These survive a conversion from their integer dtype to a wider one.
_BINARY_SENTINELS = (-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1)
_BINARY_SENTINELS_32 = (-(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)

MAX_FILL_COUNT = 8
_MIN_UNAMBIGUOUS_MAGNITUDE = 999  # 99 and 255 are common as measurements too.
_MIN_HUGE_MAGNITUDE = 1e15
_MIN_CONSTANT_FILL_MAGNITUDE = 1e19  # Above any integer. One fill may cover a whole chunk.
_MIN_DISTANCE_IN_WIDTHS = 8
_MIN_LEVEL_COUNT = 16  # Among fewer distinct values, a distant one is not an outlier.
_SAMPLE_SIZE = 1024
_MAX_DISTANCE_IN_SPACINGS = 4
_PACKING_TOLERANCE = 1e-6  # Relative. A `scale_factor` is often a float32.


class Packing(NamedTuple):
    """A physical value is `stored * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0


NO_PACKING = Packing()


class _Partition(NamedTuple):
    """The conventional sentinels at both ends of a range, outermost first, and the other values."""

    below: list[Any]
    above: list[Any]
    inner_values: NDArray[Any]
    inner_min: Any
    inner_max: Any


def detect_fills(
    values: NDArray[Any], minimum: Any, maximum: Any, packing: Packing, strict: bool
) -> list[Any]:
    """Return the outermost fills of `values`, whose finite extremes are `minimum` and `maximum`.

    With `strict`, only those that cannot plausibly be measurements.
    """
    partition = _partition_values(values, minimum, maximum, _get_sentinels(values.dtype, packing))
    fills = _select_conventional_fills(partition)
    if strict:
        fills = [fill for fill in fills if _is_unambiguous(fill, partition)]
    return fills or _detect_outlier_fills(values, minimum, maximum, strict)


def select_possible_measurements(fills: list[float], other_values: NDArray[Any]) -> list[float]:
    """Return the small `fills` within one range width of `other_values`, such as a clipped 255."""
    if not other_values.size:
        return []
    low, high = float(other_values.min()), float(other_values.max())
    return [
        fill
        for fill in fills
        if abs(fill) < _MIN_UNAMBIGUOUS_MAGNITUDE and max(fill - high, low - fill) <= high - low
    ]


def find_isolated_values(values: NDArray[Any]) -> list[Any]:
    """Return the distinct extremes that an empty interval separates from the other finite `values`.

    The interval is wider than the range of the others, or several times as wide if they have few
    levels. An isolated value may be an unconventional sentinel, however often it occurs.
    """
    levels = _list_outer_levels(values.ravel())
    positions = levels.astype(np.float64).tolist()
    level_count, isolated = len(positions), list[Any]()
    for low_count, high_count in itertools.product(range(MAX_FILL_COUNT + 1), repeat=2):
        first, last = low_count, level_count - 1 - high_count
        if not len(isolated) < low_count + high_count <= last - first:
            continue  # The others must be the majority of the levels.
        low, high = positions[first], positions[last]
        factor = 1 if last - first >= _MIN_LEVEL_COUNT - 1 else _MIN_DISTANCE_IN_WIDTHS
        min_distance = factor * (high - low)
        if (not low_count or low - positions[first - 1] > min_distance) and (
            not high_count or positions[last + 1] - high > min_distance
        ):
            isolated = [*levels[:first], *levels[last + 1 :]]
    return isolated


def compute_range_without_sentinels(
    values: NDArray[Any], packing: Packing
) -> tuple[float, float] | None:
    """Return the range of finite `values` without any possible sentinel that stretches it.

    This also drops those that `detect_fills` treats as saturation, an unsigned dtype's 0, and
    isolated values: a narrower range only tightens a relative bound. None if no value remains.
    """
    sentinels = _get_sentinels(values.dtype, packing) | ({0} if values.dtype.kind == "u" else set())
    partition = _partition_values(values, values.min(), values.max(), sentinels)
    if not partition.inner_values.size:
        return None
    if isolated := find_isolated_values(partition.inner_values):
        return compute_range_without_sentinels(values[~np.isin(values, isolated)], packing)
    low, high = float(partition.inner_min), float(partition.inner_max)
    for sentinel in reversed(partition.below):
        low = float(sentinel) if _are_adjacent(sentinel, low) else low
    for sentinel in reversed(partition.above):
        high = float(sentinel) if _are_adjacent(sentinel, high) else high
    return low, high


def _list_outer_levels(values: NDArray[Any]) -> NDArray[Any]:
    """Return sorted distinct values, with all that can be isolated. Empty if none can be."""
    sample_levels = np.unique(_select_sample(values))
    if values.size <= _SAMPLE_SIZE:
        return sample_levels
    margin = min(MAX_FILL_COUNT, (sample_levels.size - 1) // 2)
    low, high = sample_levels[margin], sample_levels[-1 - margin]
    width = float(high) - float(low)
    if float(low) - float(values.min()) <= width and float(values.max()) - float(high) <= width:
        return sample_levels[:0]  # The common case, which needs no further pass.
    return np.union1d(sample_levels, values[(values < low) | (values > high)])


def _select_sample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: values.size // _SAMPLE_SIZE | 1]


@functools.cache
def _get_decimal_sentinels(dtype: np.dtype[Any]) -> frozenset[float]:
    """Include each one's rounding to float32 and, for a float `dtype`, to `dtype`."""
    exact = np.outer((1, -1), _DECIMAL_SENTINELS).ravel()
    with np.errstate(over="ignore"):
        narrowed = exact.astype(dtype if dtypes.is_float(dtype) else np.float32)
    rounded = {*exact.astype(np.float32).tolist(), *narrowed.tolist()}
    # A row of nines can round to a positive power of ten, which is an ordinary measurement.
    return frozenset([*exact.tolist(), *rounded.difference(10**power for power in range(10))])


@functools.lru_cache(maxsize=256)
def _get_sentinels(dtype: np.dtype[Any], packing: Packing) -> frozenset[float]:
    extremes: list[float] = [*_BINARY_SENTINELS, *_BINARY_SENTINELS_32]
    if dtypes.is_float(dtype):
        extremes += [float(np.finfo(dtype).min), float(np.finfo(dtype).max), 2**31, 2**32]
        extremes += [-(2**63), 2**63, 2**64]
    elif dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        extremes += [low, low + 1, high] if dtype.kind == "i" else [high]
        if dtype.itemsize == 8:  # NetCDF's default fills.
            extremes.append(low + 2 if dtype.kind == "i" else high - 1)
    if packing != NO_PACKING:
        extremes += _pack_sentinels(dtype, packing)
    return _get_decimal_sentinels(dtype).union(extremes)


@np.errstate(over="ignore", invalid="ignore")
def _pack_sentinels(dtype: np.dtype[Any], packing: Packing) -> list[float]:
    """Return the stored values whose physical value is a conventional sentinel."""
    physical = np.append(np.outer((1, -1), _DECIMAL_SENTINELS), _BINARY_SENTINELS)
    stored = (physical - packing.offset) / packing.scale
    stored = stored.round() if dtype.kind in "iu" else stored.astype(dtype).astype(np.float64)
    errors = np.abs(stored * packing.scale + packing.offset - physical)
    return list(stored[errors <= _PACKING_TOLERANCE * np.abs(physical)].tolist())


def _partition_values(
    values: NDArray[Any], minimum: Any, maximum: Any, sentinels: frozenset[float]
) -> _Partition:
    below: list[Any] = []
    above: list[Any] = []
    while values.size and (minimum.item() in sentinels or maximum.item() in sentinels):
        removed, extreme = (below, minimum) if minimum.item() in sentinels else (above, maximum)
        removed.append(extreme)
        if (values := values[values != extreme]).size:
            minimum, maximum = values.min(), values.max()
    return _Partition(below, above, values, minimum, maximum)


def _select_conventional_fills(partition: _Partition) -> list[Any]:
    if not partition.inner_values.size:
        sentinels = partition.below + partition.above
        return [value for value in sentinels if abs(float(value)) >= _MIN_UNAMBIGUOUS_MAGNITUDE]
    fills = []
    for sentinels in (partition.below, partition.above):
        # The quantizer keeps each end of the range exact, so saturation needs no mask.
        count = len(sentinels)
        while count and _is_saturation(sentinels[count - 1], sentinels[count:], partition):
            count -= 1
        fills += sentinels[:count]
    return fills


def _is_unambiguous(sentinel: Any, partition: _Partition) -> bool:
    value, low, high = float(sentinel), float(partition.inner_min), float(partition.inner_max)
    is_implausible = value < 0 or value - high > high - low or not partition.inner_values.size
    return abs(value) >= _MIN_UNAMBIGUOUS_MAGNITUDE and is_implausible


def _is_saturation(sentinel: Any, inner_sentinels: list[Any], partition: _Partition) -> bool:
    """Return whether the measurements reach `sentinel` at about their own spacing.

    `inner_sentinels`, outermost first, lie between the two and count as measurements.
    """
    values, is_above = partition.inner_values, sentinel > partition.inner_max
    inner_edge = partition.inner_max if is_above else partition.inner_min
    edge = inner_sentinels[0] if inner_sentinels else inner_edge
    distance = abs(float(sentinel) - float(edge))
    is_ambiguous = abs(float(sentinel)) < _MIN_UNAMBIGUOUS_MAGNITUDE
    if (
        distance > 1
        and not is_ambiguous
        and sentinel.item() in _get_decimal_sentinels(values.dtype)
    ):
        return False
    if partition.inner_min == partition.inner_max:
        return distance <= 1 or (edge == 0 and values.dtype.kind in "iu")  # A binary image.
    levels, counts = _count_nearest_levels(values.ravel(), is_above)
    with np.errstate(over="ignore"):
        spacings = np.abs(np.diff(levels.astype(np.float64)))
    if levels.size < _MIN_LEVEL_COUNT:
        return bool(distance <= spacings.min())
    # Measurements that saturate at `edge` do not go beyond it.
    is_edge_saturated = counts[0] > 2 * counts[1:].max()
    max_distance = _MAX_DISTANCE_IN_SPACINGS * float(np.median(spacings))
    return distance <= max_distance and not is_edge_saturated


def _count_nearest_levels(
    values: NDArray[Any], is_above: bool
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the greatest or the least few distinct `values`, outermost first, and their counts."""
    direction = -1 if is_above else 1
    limit = np.unique(_select_sample(values))[::direction][_MIN_LEVEL_COUNT - 1 :][:1]
    if limit.size:  # Only the values beyond it need sorting.
        values = values[values >= limit if is_above else values <= limit]
    levels, counts = np.unique(values, return_counts=True)
    return levels[::direction][:_MIN_LEVEL_COUNT], counts[::direction][:_MIN_LEVEL_COUNT]


def _are_adjacent(first: Any, second: Any) -> bool:
    return abs(float(first) - float(second)) <= 1


def _detect_outlier_fills(
    values: NDArray[Any], minimum: Any, maximum: Any, strict: bool
) -> list[Any]:
    """Return an extreme that is far from the rest, and huge or (unless `strict`) repeated."""
    if minimum == maximum:
        return (
            [maximum] if abs(float(maximum)) > _MIN_CONSTANT_FILL_MAGNITUDE and not strict else []
        )
    flat = values.ravel()
    sample = _select_sample(flat)
    for extreme, opposite in ((maximum, minimum), (minimum, maximum)):
        if extreme == 0:
            continue
        # The opposite extreme may be a fill too, so it does not count towards the width.
        inner = sample[(minimum < sample) & (sample < maximum)]
        if inner.size and not _is_distant(extreme, inner.min(), inner.max()):
            continue  # The common case, which needs no pass over the whole array.
        inner = flat[(minimum < flat) & (flat < maximum)]
        low, high = (inner.min(), inner.max()) if inner.size else (opposite, opposite)
        if not _is_distant(extreme, low, high):
            continue
        if abs(float(extreme)) > max(_MIN_HUGE_MAGNITUDE, 1e6 * max(-float(low), float(high))):
            return [extreme]
        level_count = np.unique(_select_sample(inner)).size
        if not strict and level_count >= _MIN_LEVEL_COUNT and np.count_nonzero(flat == extreme) > 1:
            return [extreme]
    return []


def _is_distant(extreme: Any, low: Any, high: Any) -> bool:
    extreme, low, high = float(extreme), float(low), float(high)
    return bool(max(extreme - high, low - extreme) > _MIN_DISTANCE_IN_WIDTHS * (high - low))
