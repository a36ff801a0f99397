"""What the model knows at each place of a chunk, in lattice units."""

import enum
import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.gaps import Mask
from sidecode_core.jit import loose_kernel, scalar
from sidecode_server.polar.taps import Floats, Places, Taps, gather


class Field(enum.IntEnum):
    GUIDE = 0  # What the side data alone predicts.
    RESIDUAL = 1  # The value less the guide; 0 until it is decoded.
    SURPRISE = 2  # How far its prediction missed, over its pass's mean; 0 until then, -1 at a gap.
    MISS = 3  # How far it missed, with its sign.
    PREDICTORS = 4  # The first of the shifted side arrays.


class Fields:
    def __init__(self, shape: Shape, predictors: int, gaps: Mask | None, linked: bool) -> None:
        """Only `linked` channels read each other's misses. Unwritten, they take no memory."""
        self.shape = shape
        self.count = predictors
        self.all: Floats = np.zeros((Field.PREDICTORS + predictors, *shape), np.float32)
        self.coded_count = math.prod(shape) - (0 if gaps is None else int(gaps.sum()))
        self.gaps = gaps
        self.linked = linked

    @property
    def flat(self) -> Floats:
        return self.all.reshape(len(self.all), -1)

    def coded(self, places: Places) -> NDArray[np.bool_] | slice:
        """An index into `places` of those that are not gaps."""
        return slice(None) if self.gaps is None else ~self.gaps.ravel()[places]

    def gather(self, taps: Taps, places: Places) -> Floats:
        return gather(self.all, taps, places)

    def paint(self, places: Places, weights: Floats, offset: float) -> None:
        """Make the guide this sum of the predictors. Decoded values stay what they are."""
        _paint(self.flat, places, weights, offset)

    def record(self, places: Places, values: Floats, surprises: Floats, misses: Floats) -> None:
        _record(self.flat, places, values, surprises)
        if self.linked:
            self.flat[Field.MISS, places] = misses

    def forget_predictors(self) -> None:
        """The guide is final, and no channel is linked."""
        self.all = self.all[: Field.MISS].copy()

    def release(self) -> None:
        """Nothing more will be predicted."""
        self.all = self.all[:0].copy()


@scalar
def paint_at(flat: Floats, place: int, weights: Floats, offset: float) -> None:
    guide = np.float32(offset)
    for at in range(weights.size):
        guide += weights[at] * flat[np.uint64(Field.PREDICTORS.value + at), place]
    if flat[Field.SURPRISE.value, place]:
        flat[Field.RESIDUAL.value, place] += flat[Field.GUIDE.value, place] - guide
    flat[Field.GUIDE.value, place] = guide


@scalar
def record_at(flat: Floats, place: int, value: np.float32, surprise: np.float32) -> None:
    flat[Field.RESIDUAL.value, place] = value - flat[Field.GUIDE.value, place]
    flat[Field.SURPRISE.value, place] = surprise


@loose_kernel
def _paint(flat: Floats, places: Places, weights: Floats, offset: float) -> None:
    for place in places.view(np.uint32):
        paint_at(flat, place, weights, offset)


@loose_kernel
def _record(flat: Floats, places: Places, values: Floats, surprises: Floats) -> None:
    for at, place in enumerate(places):
        record_at(flat, place, values[at], surprises[at])
