"""The steps for rounded values: a sparse grid, refined level by level.

Values of one step cannot inform each other, so each level refines the axes along which the decoded
values differ most. The places of a step are then as unlike as they can be.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sidecode_core.chunks import Shape
from sidecode_core.cosets import Coset
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.schedule import Layout, Part, Step, side_by_side
from sidecode_server.polar.taps import Taps

_BASE_VALUES = 48
_ALIKE = 1.2  # Two axes are refined together if they differ in roughness by less.
# A grid under this share of the values grows fourfold in one step.
_COARSE_SHARE, _HURRIED_COARSE_SHARE = 1 / 128, 1 / 8
# The model has never seen a new pass. Scouts, a few of its values sent first, teach it.
_LEAST_SCOUTED = 1500
_LEAST_SCOUTED_SHARE = 1 / 32
_SCOUT_PERIODS = ((30_000, 7), (150_000, 13), (math.inf, 29))
_MOST_LINKS = 3
_MOST_WOVEN_AXES = 3
_JUMP_SAMPLES = 50_000

Order = tuple[tuple[int, ...], ...]  # The strides of one level after another.


@dataclass(frozen=True)
class Levels:
    shape: Shape
    channel_axis: int | None  # Each channel is then a track of its own, a step behind the last.
    hurried: bool  # Round trips are scarce: no scouts, and channels do not wait for each other.
    # If given, only passes of more values than this are split. They are then *woven* too: sent as
    # the two colours of a chessboard, for a fitted model to predict the second from the first.
    weave: int = 0
    order: Order = ()  # If given, it is followed in place of the decoded values.

    def base(self) -> list[Coset]:
        """The grid of each channel that is sent as it is."""
        strides = [n if axis == self.channel_axis else 1 for axis, n in enumerate(self.shape)]
        while math.prod(counts := self._counts(strides)) > _BASE_VALUES:
            strides[counts.index(max(counts))] *= 2
        channels = 1 if self.channel_axis is None else self.shape[self.channel_axis]
        return [Coset(self._along(channel), tuple(strides)) for channel in range(channels)]

    def steps(self, fields: Fields | None) -> Iterator[Step]:
        """Each must be decoded into `fields` before the next is taken. Without: a forecast."""
        return side_by_side(
            (0 if self.hurried else min(channel, _MOST_LINKS), self._track(channel, base, fields))
            for channel, base in enumerate(self.base())
        )

    def _track(self, channel: int, known: Coset, fields: Fields | None) -> Iterator[Step]:
        total = math.prod(n for axis, n in enumerate(self.shape) if axis != self.channel_axis)
        linked = 0 if self.hurried else min(channel, _MOST_LINKS)
        links = tuple(self._along(-back) for back in range(1, linked + 1))
        while roughness := self._roughness(known, fields):
            share = _HURRIED_COARSE_SHARE if self.hurried else _COARSE_SHARE
            coarse = known.size(self.shape) <= total * share
            factors = _factors(known, roughness, coarse)
            level = Coset(known.starts, tuple(map(int.__floordiv__, known.strides, factors)))
            # The centres of the known cells come before the middles of their edges.
            classes = sorted(itertools.product(*map(range, factors)), key=sum, reverse=True)[:-1]
            for _, alike in itertools.groupby(classes, key=lambda starts: coarse or sum(starts)):
                cosets = [Coset(starts, factors).within(level) for starts in alike]
                layouts = [Layout(each, level, channel, links) for each in cosets]
                yield from self._scouted(layouts, total)
            known = level

    def _scouted(self, layouts: list[Layout], total: int) -> Iterator[Step]:
        size = sum(layout.coset.size(self.shape) for layout in layouts)
        whole = [Part(layout, 0, layout.coset) for layout in layouts]
        if self.hurried or size <= max(_LEAST_SCOUTED, total * _LEAST_SCOUTED_SHARE, self.weave):
            yield whole
            return
        first, *second = (self._squares(layouts, at) for at in (0, 1)) if self.weave else [whole]
        period = next(period for most, period in _SCOUT_PERIODS if size / len(layouts) < most)
        for half in (0, 1):
            yield [Part(part.layout, 0, part.coset.split(period)[half]) for part in first]
        yield from second

    def _squares(self, layouts: list[Layout], colour: int) -> Step:
        counts = self._counts(layouts[0].coset.strides)
        axes = [axis for axis, count in enumerate(counts) if count > 2][-_MOST_WOVEN_AXES:]
        factors = tuple(2 if axis in axes else 1 for axis in range(len(counts)))
        corners = [it for it in itertools.product(*map(range, factors)) if sum(it) % 2 == colour]
        return [
            Part(layout, 0, Coset(corner, factors).within(layout.coset))
            for layout in layouts
            for corner in corners
        ]

    def _roughness(self, known: Coset, fields: Fields | None) -> dict[int, float]:
        """For each axis that is still to be refined, how far the residuals jump along it."""
        jumps = {}
        for axis, stride in enumerate(known.strides):
            if axis != self.channel_axis and stride > 1:
                urgency = 2.0 ** sum(level[axis] < stride for level in self.order)
                jump = urgency if self.order else _jump(fields, known, axis)
                # Between axes that look alike, the sparser one goes first.
                jumps[axis] = jump * (1 + 0.02 * math.log2(stride))
        return jumps

    def _counts(self, strides: Sequence[int]) -> list[int]:
        return [-(-length // stride) for length, stride in zip(self.shape, strides, strict=True)]

    def _along(self, channels: int) -> tuple[int, ...]:
        return tuple(channels * (axis == self.channel_axis) for axis in range(len(self.shape)))


def _jump(fields: Fields | None, known: Coset, axis: int) -> float:
    if fields is None:
        return 1.0
    lengths = [len(range(n)[span]) for n, span in zip(fields.shape, known.box, strict=True)]
    strides = list(known.strides)
    strides[axis] *= math.prod(lengths) // _JUMP_SAMPLES | 1
    places = Coset(known.starts, tuple(strides)).places(fields.shape)
    step = np.outer((0, known.strides[axis]), np.arange(len(strides)) == axis)
    along = places // math.prod(fields.shape[axis + 1 :]) % fields.shape[axis]
    places = places[along + known.strides[axis] < fields.shape[axis]]
    taps = Taps.of((Field.RESIDUAL, step), (Field.SURPRISE, step))
    here, there, *surprises = fields.gather(taps, places)
    jumps = np.abs(here - there)[np.minimum(*surprises) > 0]
    return float((jumps.sum() + 1) / (jumps.size + 1))


def _factors(known: Coset, roughness: dict[int, float], coarse: bool) -> tuple[int, ...]:
    """By how much the next level divides each stride."""
    axes = sorted(roughness, key=roughness.__getitem__, reverse=True)[:2]
    may_quarter = coarse and known.strides[axes[0]] > 2
    if roughness[axes[0]] > _ALIKE * roughness[axes[-1]] and (may_quarter or not coarse):
        del axes[1:]
    factor = 4 if may_quarter and len(axes) == 1 else 2
    return tuple(factor if axis in axes else 1 for axis in range(len(known.strides)))
