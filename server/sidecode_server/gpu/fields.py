"""A chunk's fields on the GPU. Only the samples that the regressions learn from come back."""

import math

import numpy as np
from numba import cuda

from sidecode_core.gpu.runtime import DeviceArray, download, empty, kernel, upload, write
from sidecode_core.jit import scalar
from sidecode_server.polar.fields import Fields, paint_at
from sidecode_server.polar.taps import Floats, Places, Taps, mirrored

# A table has a row for each tap: three factors on what it reads, its field, and its offsets.
FACTORS = 3
_MOST_TAPS = 512
_MOST_GATHERED = 1 << 19


class DeviceFields(Fields):
    """They are on the host except between the two moves. All their memory is taken at the start."""

    def __init__(self, host: Fields) -> None:
        vars(self).update(vars(host))
        size = math.prod(self.shape)
        self.resident, self.lengths = (
            empty(self.flat.shape, np.float32),
            upload(np.array(self.shape)),
        )
        self.table = empty((_MOST_TAPS, FACTORS + 1 + len(self.shape)), np.float32)
        self._places, self._gathered = empty(size, np.int32), empty(_MOST_GATHERED, np.float32)
        self._weights = empty(self.count, np.float32)
        self.on_device = False

    def move_to_device(self) -> None:
        write(self.resident, self.all)
        self.release()
        self.on_device = True

    def move_to_host(self) -> None:
        self.all, self.on_device = download(self.resident).reshape(-1, *self.shape), False

    def load(self, taps: Taps, factors: Floats | float = 0) -> int:
        """Write the table, and return its length. `factors` is (FACTORS, taps)."""
        rows = np.empty((len(taps.fields), self.table.shape[1]), np.float32)
        rows.T[:FACTORS], rows[:, FACTORS], rows[:, FACTORS + 1 :] = factors, *taps
        write(self.table, rows)
        return len(rows)

    def gather(self, taps: Taps, places: Places) -> Floats:
        if not self.on_device:
            return super().gather(taps, places)
        rows = self.load(taps)
        gathered = np.empty((rows, places.size), np.float32)
        batch = min(_MOST_GATHERED // max(rows, 1), self._places.size)
        for start in range(0, places.size if rows else 0, batch):
            write(self._places, some := places[start : start + batch])
            _gather.launch(
                rows * some.size, self.resident, self.lengths, self.table, rows, self._places,
                some.size, self._gathered,
            )  # fmt: skip
            found = download(self._gathered, rows * some.size)
            gathered[:, start : start + batch] = found.reshape(rows, -1)
        return gathered

    def paint(self, places: Places, weights: Floats, offset: float) -> None:
        if not self.on_device:
            super().paint(places, weights, offset)
            return
        write(self._places, places)
        write(self._weights, weights)
        _paint.launch(places.size, self.resident, self._places, places.size, self._weights, offset)


@scalar
def read_tap(flat: Floats, lengths: DeviceArray, row: Floats, place: int) -> np.float32:
    source, stride = np.int64(place), 1
    for axis in range(len(lengths) - 1, -1, -1):
        offset = int(row[FACTORS + 1 + axis])
        if offset:
            coordinate = place // stride % lengths[axis]
            source += stride * mirrored(coordinate, offset, lengths[axis])
        stride *= lengths[axis]
    return np.float32(flat[int(row[FACTORS]), source])


@kernel(loose=True)
def _gather(
    flat: DeviceArray, lengths: DeviceArray, table: DeviceArray, taps: int, places: DeviceArray,
    count: int, gathered: DeviceArray,
) -> None:  # fmt: skip
    at = cuda.grid(1)
    if at < taps * count:
        gathered[at] = read_tap(flat, lengths, table[at // count], places[at % count])


@kernel(loose=True)
def _paint(
    flat: DeviceArray, places: DeviceArray, count: int, weights: DeviceArray, offset: float
) -> None:
    at = cuda.grid(1)
    if at < count:
        paint_at(flat, places[at], weights, offset)
