"""Which neighbours a pass reads, and the features of them that its regression weighs."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sidecode_server.polar.effort import Effort
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.regression import Vector
from sidecode_server.polar.schedule import Layout
from sidecode_server.polar.taps import Offsets, Places, Taps

Reaches = tuple[int, ...]  # How many steps away a neighbour may be, along each axis.

_REACH_BY_AXES = (0, 12, 4, 3, 2, 1, 1, 1, 1)
_MOST_CANDIDATES = 400
_PROBES = 32  # Places at which it looks whether a neighbour is decoded.
_CLOSE = 8  # Neighbours that are read in every field.
_MOST_AHEAD = 12
_BAND_NEIGHBOURS = 18
_SPREAD = 0.1  # Of the weight of a nearest neighbour, before any data.


class Neighbourhood(NamedTuple):
    """Rows of taps, each list of neighbours nearest first. Columns are places."""

    residuals: NDArray[Any]
    guides: NDArray[Any]  # At the first of the same neighbours.
    guide: NDArray[Any]  # At the place itself.
    guides_ahead: NDArray[Any]  # At neighbours that are still to be decoded.
    sides: NDArray[Any]  # (sides, the place itself and its close neighbours, places)
    link_residuals: NDArray[Any]  # Likewise, in the channels that are decoded before.
    link_misses: NDArray[Any]
    surprises: NDArray[Any]
    link_surprises: NDArray[Any]


class Features(NamedTuple):
    """As weights on the taps."""

    default: Vector  # The prediction that the features correct.
    rows: Vector
    spreads: Vector  # With `groups`, the prior of their regression.
    groups: NDArray[np.int64]


class Stencil:
    """It never changes, so passes of any chunk whose neighbours lie alike share one."""

    def __init__(
        self, layout: Layout, reaches: Reaches, seen: bytes, sides: int, effort: Effort
    ) -> None:
        """`seen` has a flag for each step `nearby`: whether it leads to a decoded value."""
        units, decoded = np.array(layout.region.strides), np.frombuffer(seen, np.bool_)
        steps, distances = nearby(reaches)
        is_line = np.count_nonzero(reaches) <= 1
        most = max(effort.neighbours // 3, 6) if is_line else effort.neighbours
        if layout.is_band:
            most = min(most // 2, _BAND_NEIGHBOURS)
        near = _nearest(decoded, distances, most)
        ahead = _nearest(~decoded, distances, min(most, _MOST_AHEAD) * effort.thorough)
        self.shape_key = (steps[near].tobytes(), steps[ahead].tobytes(), len(layout.links))
        self._steps = np.vstack((steps[near], steps[ahead]))
        self._remoteness = distances[np.r_[near, ahead]] - distances[near[:1]].sum()

        remoteness = self._remoteness[: near.size]
        self.closeness = np.exp(-remoteness, dtype=np.float32)
        self.nearest = int(np.count_nonzero(remoteness <= 0.5))
        offsets, links = steps[near] * units, np.array(layout.links, int).reshape(-1, units.size)
        # A level starts from the mean of its nearest neighbours; a band starts from zero.
        self.ring = offsets[: 0 if layout.is_band else self.nearest]
        close = offsets[: max(self.nearest, _CLOSE)]
        centre = np.zeros((1, units.size), int)
        self._sides, with_centre = sides * effort.thorough, np.vstack((centre, close))
        groups: list[list[tuple[int, Offsets]]] = [
            [(Field.RESIDUAL, offsets)],
            [(Field.GUIDE, offsets if effort.thorough else self.ring)],
            [(Field.GUIDE, centre)],
            [(Field.GUIDE, steps[ahead] * units)],
            [(Field.PREDICTORS + side, with_centre) for side in range(self._sides)],
            [(Field.RESIDUAL, link + with_centre) for link in links],
            [(Field.MISS, links)],
            [(Field.SURPRISE, offsets if effort.thorough else offsets[: max(self.nearest, 4)])],
            [(Field.SURPRISE, links)],
        ]
        self.taps = Taps.of(*itertools.chain(*groups))
        counts = [sum(len(each) for _, each in group) for group in groups]
        self._spans = [*itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *counts])))]
        self._side_rows = len(with_centre)

    def split(self, taps: NDArray[Any]) -> Neighbourhood:
        rows = Neighbourhood(*(taps[span] for span in self._spans))
        sides, links = (
            each.reshape(len(each) // self._side_rows, self._side_rows, taps.shape[1])
            for each in (rows.sides, rows.link_residuals)
        )
        return rows._replace(guide=rows.guide[0], sides=sides, link_residuals=links)

    def ring_mean(self, neighbours: NDArray[Any]) -> Any:
        """Over the last axis but one."""
        return neighbours[..., : len(self.ring), :].sum(-2) / max(len(self.ring), 1)

    @functools.cached_property
    def summaries(self) -> tuple[Vector, Vector]:
        """As weights on the taps: how close each surprise is, and the guide's own detail."""
        taps = self.split(np.eye(len(self.taps.fields)))
        closeness = self.closeness[: len(taps.surprises)] @ taps.surprises
        return closeness, taps.guide - self.ring_mean(taps.guides)

    @functools.cached_property
    def features(self) -> Features:
        """Opposite neighbours nearly always deserve the same weight. So they enter as their sum
        and their difference, and the regression can learn to doubt all the differences at once.
        """
        taps = self.split(np.eye(len(self.taps.fields)))
        residual, guide = self.ring_mean(taps.residuals), self.ring_mean(taps.guides)
        count = len(taps.residuals)
        with_guide = np.r_[: len(taps.guides), count : len(self._steps)]
        blocks: list[
            tuple[Vector, ArrayLike, ArrayLike]
        ] = [  # Rows, their spreads and their groups.
            self._paired(taps.residuals - residual, np.arange(count), _SPREAD, 0),
            self._paired(
                np.vstack((taps.guides, taps.guides_ahead)) - guide, with_guide, 0.6 * _SPREAD, 3
            ),
            ((taps.guide - guide)[None], 0.2, 6),
            (taps.sides[:, 0] - self.ring_mean(taps.sides[:, 1:]), 0.1, 7),
            (taps.link_misses, 0.3, 8),
            (taps.link_residuals[:, 0] - self.ring_mean(taps.link_residuals[:, 1:]), 0.3, 10),
            (residual[None], 0.3, 9),
        ]
        rows = np.vstack([rows for rows, _, _ in blocks])
        spreads = np.concatenate([np.broadcast_to(spread, len(rows)) for rows, spread, _ in blocks])
        groups = np.concatenate([np.broadcast_to(group, len(rows)) for rows, _, group in blocks])
        return Features(taps.guide + residual, rows, spreads, groups)

    def _paired(
        self, rows: Vector, which: NDArray[np.intp], spread: float, group: int
    ) -> tuple[Vector, Vector, NDArray[np.int64]]:
        """Near sums, far sums and differences are three groups, numbered from `group`."""
        steps, remoteness = self._steps[which], self._remoteness[which].clip(0)
        opposite = (steps[:, None] == -steps).all(2)
        second = np.tril(opposite).any(1)
        rows = rows + np.where(second, -1, 1)[:, None] * (opposite @ rows)
        spreads = spread / (1 + 0.7 * remoteness) * np.where(second, 0.3, 1)
        return rows, spreads, group + np.where(second, 2, remoteness > 1.5)


_shared = functools.lru_cache(maxsize=64)(Stencil)


def stencil_of(
    fields: Fields, layout: Layout, places: Places, sides: int, effort: Effort
) -> Stencil:
    """For a pass at these places, given what is decoded so far."""
    units = np.array(layout.region.strides)
    room = (np.array(fields.shape) - 1) // units
    reaches = tuple(np.minimum(room, _REACH_BY_AXES[np.count_nonzero(room)]).tolist())
    steps, _ = nearby(reaches)
    if layout.is_band:  # What is not decoded yet reads as zero, which is its expected value.
        decoded = np.ones(len(steps), np.bool_)
    else:
        probes = places[np.linspace(0, places.size - 1, _PROBES).astype(int)]
        seen = fields.gather(Taps.of((Field.SURPRISE, steps * units)), probes) != 0
        decoded = seen.mean(1) > 0.85
    return _shared(layout, reaches, decoded.tobytes(), sides, effort)


@functools.lru_cache(maxsize=256)
def nearby(reaches: Reaches) -> tuple[Offsets, Vector]:
    """Steps to the neighbours, nearest first, and their distances."""
    steps = np.array(list(itertools.product(*(range(-reach, reach + 1) for reach in reaches))))
    sizes = np.abs(steps)
    distances = sizes.sum(1) + 0.01 * (sizes**2).sum(1) + 0.3 * (sizes.max(1) > 1)
    order = np.argsort(distances, kind="stable")[1:_MOST_CANDIDATES]
    return steps[order], distances[order]


def _nearest(allowed: NDArray[np.bool_], distances: Vector, most: int) -> NDArray[np.intp]:
    """Up to `most` of them, and all or none of those at one distance, unless none would be left."""
    chosen = np.flatnonzero(allowed)
    if chosen.size <= most:
        return chosen
    nearer = chosen[distances[chosen] < distances[chosen[most]]]
    return nearer if nearer.size else chosen[:most]
