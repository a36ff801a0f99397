"""Reading from a file that stores its arrays in blocks, each of which is unpacked whole.

A block is often one whole frame, and a box a small patch of many frames. Read box by box, a global
field would be unpacked forty times over.
"""

import functools
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.formats.lazy import Lazy, labels_of
from sidecode_core.chunks import Box, Shape, shape_of
from sidecode_core.dataset import Array, Dataset

_MOST_BYTES = 1 << 30
_WASTE = 2  # So many times a box's values may be unpacked for it alone.


def buffered(dataset: Dataset, blocks: Mapping[str, Shape | None]) -> Dataset:
    """`blocks` has their shapes, by the variables' names."""
    read, arrays = _Buffer().read, list(dataset.arrays)
    for at, name in enumerate(labels_of(dataset).names):
        if block := blocks.get(name):
            array = arrays[at]
            arrays[at] = Lazy(array.shape, array.dtype, functools.partial(read, array, block))
    return Dataset(arrays, dataset.labels)


class _Buffer:
    """The blocks that the last wasteful box touched. A file's variables share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: tuple[Array, Box, NDArray[Any]] | None = None

    def read(self, array: Array, block: Shape, box: Box) -> NDArray[Any]:
        spans = [span.indices(n)[:2] for span, n in zip(box, array.shape, strict=True)]
        wide = tuple(
            slice(start - start % step, min(stop + -stop % step, length))
            for (start, stop), step, length in zip(spans, block, array.shape, strict=True)
        )
        wanted, volume = math.prod(b - a for a, b in spans), math.prod(shape_of(wide))
        if not 0 < _WASTE * wanted < volume <= _MOST_BYTES // array.dtype.itemsize:
            return np.asarray(array[box])
        with self._lock:
            if self._held is None or self._held[0] is not array or self._held[1] != wide:
                self._held = None  # Before the next is read, so that there are never two.
                self._held = array, wide, np.asarray(array[wide])
            within = (
                slice(a - w.start, b - w.start) for (a, b), w in zip(spans, wide, strict=True)
            )
            return self._held[2][tuple(within)].copy()
