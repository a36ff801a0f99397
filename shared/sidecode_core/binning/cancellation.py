"""Successive cancellation, with a list that is only as long as the doubt requires.

The decoder walks the transform's binary tree, left child first. Paths that cost `spread` more than
the best are dropped, so most of a frame is walked with only a few.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sidecode_core.binning import nodes
from sidecode_core.binning.butterflies import CERTAIN
from sidecode_core.binning.frames import WORD_LEVEL, Words, frame_depth, low_bits, unpack
from sidecode_core.binning.paths import Doubles, Floats, Paths, Tree, allocate, at, prune, worst
from sidecode_core.jit import bare_kernel

_COIN = math.log(2)


@dataclass(frozen=True)
class Search:
    """How hard to look."""

    paths: int
    spread: float
    patience: float = math.inf  # Give up when `Candidates.lost` leads by this many nats.


class Candidates(NamedTuple):
    frames: Words  # (count, words)
    costs: Doubles
    lost: float  # What the best dropped path would cost, had it met each later known bit by chance.


class ListDecoder:
    """Finds likely frames of `size` bits, given the bits of their `index` that are `known`.

    The frame's own bits are believed to have `trust` times their `ratios`.
    """

    def __init__(self, size: int, search: Search) -> None:
        self._size, self._search = size, search
        self._tree, self._paths = allocate(frame_depth(size), search.paths)

    def decode(self, ratios: Floats, trust: float, known: Words, index: Words) -> Candidates:
        costs, lost = self._walk(ratios, trust, known, index, self._search.patience, -1)
        found = self._tree.words[self._tree.words_at[-2] :][: costs.size * index.size]
        return Candidates(found.reshape(costs.size, index.size).copy(), costs, lost)

    def surprise(self, ratios: Floats, known: Words, index: Words) -> Callable[[float], float]:
        """As a function of trust, -ln of the chance of the known bits at the start of the index.

        It goes past as many unknown bits as the list can cover with ease.
        """
        few = self._search.paths.bit_length()
        words = np.flatnonzero(~known)[:few]
        unknown = np.flatnonzero(unpack(~known[words], 64 * words.size))[:few]
        stop = int(64 * words[unknown[-1] >> 6] + unknown[-1] % 64)

        def of(trust: float) -> float:
            costs, _ = self._walk(ratios, trust, known, index, math.inf, stop)
            return -float(np.logaddexp.reduce(-costs))

        return of

    def _walk(
        self, ratios: Floats, trust: float, known: Words, index: Words, patience: float, stop: int
    ) -> tuple[Doubles, float]:
        root = self._tree.ratios[self._tree.ratios_at[-1] :]
        np.multiply(ratios, np.float32(trust), out=root[: self._size])
        root[self._size :] = CERTAIN
        count, lost = _walk(
            self._tree, self._paths, known, index, self._size, self._search.spread, patience, stop
        )
        return self._paths.costs[:count].copy(), lost


@bare_kernel
def _walk(
    tree: Tree, paths: Paths, known: Words, index: Words, size: int,
    spread: float, patience: float, stop: int,
) -> tuple[int, float]:  # fmt: skip
    """From the root until the end, or position `stop` if that is not negative."""
    depth, most = tree.room.size - 1, tree.room[0]
    level, start, count, best, lost = depth, 0, 1, 0.0, math.inf
    paths.costs[0], paths.masks[0] = 0.0, 0
    while not 0 <= stop <= start:
        width, word, shift = 1 << level, at(start >> 6), start & 63
        real = max(min(width, size - start), 0)  # The rest is padding, and known to be zero.
        unknown = ~known[word] >> shift & low_bits(real)
        offers = 0
        if level <= WORD_LEVEL and (unknown == 0 or unknown == 1 << width - 1):
            forks = unknown != 0
            nodes.offer_known(tree, paths, level, count, index[word], shift, low_bits(real), forks)
            offers, lost = count << forks, lost + _COIN * (real - forks)
        elif level <= WORD_LEVEL and unknown == low_bits(width):
            bar = best + spread if count < most else worst(paths.costs, count)
            rival = nodes.offer_unknown(tree, paths, level, count, bar)
            if rival >= bar:
                offers, lost = count, min(lost, rival)
        if not offers:
            level -= 1
            nodes.open_left(tree, level, count)
            continue

        before = count
        count, best, dropped = prune(
            paths.offer_costs, offers, most, spread, paths.kept, paths.bins
        )
        lost = min(lost, dropped)
        if best > lost + patience:
            return 0, lost
        slot = 2 * level + (start >> level & 1)
        nodes.accept(tree, paths, slot, count, before)
        nodes.advance_masks(tree, paths, slot, count)

        while slot & 1:
            start, level = start - (1 << level), level + 1
            slot, room = 2 * level + (start >> level & 1), tree.room[at(level)]
            crowded = count > room
            if crowded:
                count, best, dropped = prune(
                    paths.costs, count, room, spread, paths.kept, paths.bins
                )
                lost = min(lost, dropped)
            nodes.join(tree, paths, slot, count, crowded)
            nodes.advance_masks(tree, paths, slot, count)
        if level == depth:
            break
        nodes.open_right(tree, level, count)
        start += 1 << level
    return count, lost
