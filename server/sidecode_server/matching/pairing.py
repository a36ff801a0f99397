"""Which of the side's axes answers to which of the source's labels or axes."""

import functools
import math
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.dataset import Labels
from sidecode_server.matching.keys import LATITUDE, LONGITUDE, TIME, Key, keys_of
from sidecode_server.matching.ruler import Places, Ruler, distinct

_PLACE = {LATITUDE, LONGITUDE}
_MOST_PICKS = 16  # Along axes that only the side has, such as an ensemble's members.
_REPEATING = 0.6  # With fewer distinct labels for each row, rows are told apart by something else.


class Index:
    """A dataset's keys, with their rulers. A feed asks for the same ones at each frame."""

    def __init__(self, keys: list[Key]) -> None:
        self.keys = keys
        self.ruler = functools.cache(lambda at: Ruler(keys[at].name, keys[at].values))
        self.fits: dict[Any, list[list[Places]]] = {}  # Its variables share them.
        self.offers: dict[Any, Any] = {}  # The same, for `offers.rank_offers`.


class Frame(NamedTuple):
    """One variable's axes."""

    dims: tuple[str, ...]
    shape: Shape
    known: Index

    def keyed(self) -> Iterator[tuple[int, Key]]:
        return ((at, k) for at, k in enumerate(self.known.keys) if set(k.dims) <= set(self.dims))

    def key(self, name: str) -> Key | None:
        return next((key for _, key in self.keyed() if key.name == name), None)

    def laid_out(self, dims: tuple[str, ...], values: NDArray[Any]) -> NDArray[Any]:
        """`values`, which lie along `dims`, so that they broadcast to the variable's shape."""
        spread = np.reshape(values, np.shape(values) + (1,) * (len(self.dims) - len(dims)))
        return np.moveaxis(spread, range(len(dims)), [self.dims.index(dim) for dim in dims])


_INDICES: weakref.WeakKeyDictionary[Labels, Index] = weakref.WeakKeyDictionary()


def index_of(labels: Labels | None) -> Index:
    if labels is None:
        return Index([])
    return _INDICES.get(labels) or _INDICES.setdefault(labels, Index(keys_of(labels)))


def pair(source: Frame, side: Frame) -> list[list[Places]]:
    """For each way in which the side's variable fits, the places along each of its axes."""
    case = source.dims, source.shape, side
    if case not in source.known.fits:
        source.known.fits[case] = _pair(source, side)
    return source.known.fits[case]


def _pair(source: Frame, side: Frame) -> list[list[Places]]:
    places: dict[int, Places] = {}
    free = list(range(len(source.dims)))  # The source's axes that nothing answers to yet.
    for axis, dim in enumerate(side.dims):
        if found := _by_labels(source, side, dim):
            dims, along = found
            if along.found.any():
                places[axis] = Places(*(source.laid_out(dims, part) for part in along))
                free = [at for at in free if source.dims[at] not in dims]
            elif side.shape[axis] > 1 or len(side.dims) == 1:
                return []  # A single level or frame, though, is worth having wherever it lies.
    for at, axis in _by_position(source, side, free, set(places)):
        rows = np.arange(source.shape[at]).reshape(
            [-1 if a == at else 1 for a in range(len(source.dims))]
        )
        places[axis] = Places.at(rows)
        free.remove(at)

    spare = [axis for axis in range(len(side.dims)) if axis not in places]
    lengths = [side.shape[axis] for axis in spare]
    is_odd = math.prod(lengths) > 1 and any(source.shape[at] > 1 for at in free)
    if is_odd or 0 in lengths or not (places or source.shape == side.shape):
        return []
    fits = []
    for pick in np.unique(np.linspace(math.prod(lengths) - 1, 0, _MOST_PICKS).astype(int)):
        for axis, row in zip(spare, np.unravel_index(pick, lengths) if spare else (), strict=True):
            places[axis] = Places.at(np.full((1,) * len(source.dims), row))
        fits.append([places[axis] for axis in range(len(side.dims))])
    return fits


def _by_labels(source: Frame, side: Frame, dim: str) -> tuple[tuple[str, ...], Places] | None:
    """The source's dimensions that the side's `dim` is looked up along, and what is found."""
    shared = [
        (side.known.ruler(at), theirs, ours)
        for at, theirs in side.keyed()
        if theirs.dims == (dim,) and (ours := source.key(theirs.name))
    ]
    place = [each for each in shared if each[1].name in _PLACE]
    has_both = {theirs.name for _, theirs, _ in place} == _PLACE
    for ruler, theirs, ours in shared:
        is_half = has_both and theirs.name in _PLACE
        if ruler.distinct > _REPEATING * theirs.values.size and not is_half:
            return ours.dims, ruler.find(ours.values)
        if theirs.name == TIME:
            others = [(t, o) for _, t, o in shared[1:] if o.dims == ours.dims]
            within = _within_series(theirs, ours, others)
            return ours.dims, within if within.found.any() else ruler.find(ours.values)
    return _together(place) or _together(shared)


def _together(shared: list[tuple[Ruler, Key, Key]]) -> tuple[tuple[str, ...], Places] | None:
    """Rows that only several labels tell apart. Of each, the side's nearest value counts."""
    if len(shared) < 2 or len({ours.dims for *_, ours in shared}) > 1:
        return None
    count, dims, shape = shared[0][1].values.size, shared[0][2].dims, shared[0][2].values.shape
    points = np.zeros(count + math.prod(shape), np.intp)  # The side's, then the source's.
    for ruler, theirs, ours in shared:
        codes, along = np.unique(theirs.values, return_inverse=True)[1], ruler.find(ours.values)
        wanted = np.full(shape, count)
        wanted[along.found] = codes[along.nearest[along.found]]
        finer = points * (count + 1) + np.r_[codes, wanted.ravel()]
        # A label that tells no more rows apart, such as a note, need not agree.
        if theirs.name in _PLACE or distinct(finer[:count]).size > distinct(points[:count]).size:
            points = np.unique(finer, return_inverse=True)[1]
    joint = Ruler("", points[:count])
    if joint.distinct <= _REPEATING * count:
        return None
    return dims, joint.find(points[count:].reshape(shape))


def _within_series(theirs: Key, ours: Key, others: list[tuple[Key, Key]]) -> Places:
    """In a table of several stations, say. Each one's times are moved far from the others'."""
    count = theirs.values.size
    times = np.r_[theirs.values, ours.values.ravel()]
    times -= np.fmin.reduce(times, initial=np.inf)
    stride = 16 * (np.fmax.reduce(times, initial=0) + 1)
    series, apart = np.zeros(times.size, np.intp), distinct(theirs.values).size
    for their, our in others:
        if apart <= _REPEATING * count and their.values.dtype.kind == our.values.dtype.kind:
            _, codes = np.unique(np.r_[their.values, our.values.ravel()], return_inverse=True)
            _, finer = np.unique(series * times.size + codes, return_inverse=True)
            if (more := distinct((times + finer * stride)[:count]).size) > 1.5 * apart:
                series, apart = finer, more
    times += series * stride
    return Ruler(TIME, times[:count]).find(times[count:].reshape(ours.values.shape))


def _by_position(
    source: Frame, side: Frame, free: list[int], done: set[int]
) -> list[tuple[int, int]]:
    """The source's and the side's axes of one length: those of one name, then from the end."""
    options = [
        (at, axis)
        for at in reversed(free)
        for axis in reversed(range(len(side.dims)))
        if axis not in done and source.shape[at] == side.shape[axis]
    ]
    options.sort(key=lambda each: source.dims[each[0]] != side.dims[each[1]])
    pairs: list[tuple[int, int]] = []
    for at, axis in options:
        if all(at != taken and axis != used for taken, used in pairs):
            pairs.append((at, axis))
    return pairs
