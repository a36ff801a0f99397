"""What the list decoder does at one node of the tree, for all of its `count` paths.

No path is ever copied. A node hands up, for each path that leaves it, its codeword and the number
that the path's ancestor had on entering; the parent composes those of its two children.
"""

import math

import numpy as np

from sidecode_core.binning.butterflies import (
    CERTAIN,
    cost_of_zero,
    hesitation,
    ratio_of_second,
    ratio_of_sum,
)
from sidecode_core.binning.frames import WORD_LEVEL, low_bits, next_mask, transform_word
from sidecode_core.binning.lanes import LANES, choose, least, load, negatives, splat, store, total
from sidecode_core.binning.paths import Paths, Tree, at
from sidecode_core.jit import scalar


@scalar
def open_left(tree: Tree, level: int, count: int) -> None:
    """The ratios of the left child, at `level`."""
    ratios, width = tree.ratios, 1 << level
    parent, here = tree.ratios_at[at(level + 1)], tree.ratios_at[at(level)]
    for p in range(count):
        source = parent + 2 * width * p
        for i in range(0, width, LANES):
            a, b = load(ratios, source + i), load(ratios, source + width + i)
            store(ratios, here + p * width + i, ratio_of_sum(a, b))


@scalar
def open_right(tree: Tree, level: int, count: int) -> None:
    """The ratios of the right child, at `level`, given the left child's codewords."""
    ratios, width, span = tree.ratios, 1 << level, max(1 << level >> WORD_LEVEL, 1)
    parent, here = tree.ratios_at[at(level + 1)], tree.ratios_at[at(level)]
    left = tree.words_at[at(2 * level)]
    for p in range(count):
        source = parent + 2 * width * tree.origins[at(2 * level), p]
        for i in range(0, width, LANES):
            signs = choose(tree.words[at(left + p * span + (i >> 6))] >> (i & 63), -1, 1)
            a, b = load(ratios, source + i), load(ratios, source + width + i)
            store(ratios, here + p * width + i, ratio_of_second(a, b, signs))


@scalar
def offer_known(
    tree: Tree, paths: Paths, level: int, count: int, word: int, shift: int, real: int, forks: bool
) -> None:
    """A node whose index bits, `real` of `word >> shift`, are known, bar the last if it `forks`.

    The last bit flips the whole codeword. Each path offers the cheaper of the two first.
    """
    width, here = 1 << level, tree.ratios_at[at(level)]
    live, ones = low_bits(min(width, LANES)), low_bits(width)
    for p in range(count):
        guess = transform_word((word ^ paths.masks[p]) >> shift & real, level)
        costs = leanings = splat(0)
        for i in range(0, width, LANES):
            ratio = load(tree.ratios, here + p * width + i) * choose(guess >> i, -1, 1)
            costs = costs + choose(live, cost_of_zero(ratio), 0)
            leanings = leanings + choose(live, ratio, 0)
        cost = paths.costs[p] + total(costs)
        leaning = total(leanings) if forks else np.float32(0)
        guess ^= ones if leaning < 0 else 0
        paths.offer_costs[p], paths.offer_words[p] = cost + min(leaning, 0), guess
        paths.offer_costs[at(count + p)] = cost + max(leaning, 0)
        paths.offer_words[at(count + p)] = guess ^ ones
        paths.offer_masks[p] = paths.masks[p]


@scalar
def offer_unknown(tree: Tree, paths: Paths, level: int, count: int, bar: float) -> float:
    """A node with no known bits: each path offers the signs of its ratios.

    Returns the cost of the best other codeword. If that is under `bar`, the offers are unfinished.
    """
    width, here = 1 << level, tree.ratios_at[at(level)]
    live, rival = low_bits(min(width, LANES)), math.inf
    for p in range(count):
        weakest, costs, guess = splat(CERTAIN), splat(0), 0
        for i in range(0, width, LANES):
            ratio = choose(live, load(tree.ratios, here + p * width + i), CERTAIN)
            weakest, costs = min(weakest, abs(ratio)), costs + hesitation(abs(ratio))
            guess |= negatives(ratio) << i
        paths.offer_costs[p], paths.offer_words[p] = paths.costs[p] + total(costs), guess
        paths.offer_masks[p] = paths.masks[p]
        rival = min(rival, paths.costs[p] + least(weakest))
        if rival < bar:
            break
    return rival


@scalar
def accept(tree: Tree, paths: Paths, slot: int, count: int, before: int) -> None:
    """Finish a leaf: the kept offers of the `before` paths become the paths."""
    out = tree.words_at[at(slot)]
    for p in range(count):
        offer = paths.kept[p]
        origin = offer - before * (offer >= before)
        paths.costs[p], paths.masks[p] = paths.offer_costs[at(offer)], paths.offer_masks[at(origin)]
        tree.origins[at(slot), p], tree.words[at(out + p)] = origin, paths.offer_words[at(offer)]


@scalar
def join(tree: Tree, paths: Paths, slot: int, count: int, pruned: bool) -> None:
    """Finish a node from its children, for the kept paths if they were `pruned`."""
    words, children, half = tree.words, (slot & -2) - 2, 1 << (slot >> 1) - 1
    left, right = tree.words_at[at(children)], tree.words_at[at(children + 1)]
    out, span = tree.words_at[at(slot)], half >> WORD_LEVEL
    for p in range(count):
        last = paths.kept[p] if pruned else p
        middle = tree.origins[at(children + 1), at(last)]
        tree.origins[at(slot), p] = tree.origins[at(children), at(middle)]
        if pruned:
            paths.costs[p], paths.masks[p] = paths.costs[at(last)], paths.masks[at(last)]
        if not span:
            second = words[at(right + last)]
            words[at(out + p)] = words[at(left + middle)] ^ second | second << half
        for w in range(span):
            second = words[at(right + last * span + w)]
            words[at(out + 2 * p * span + w)] = words[at(left + middle * span + w)] ^ second
            words[at(out + (2 * p + 1) * span + w)] = second


@scalar
def advance_masks(tree: Tree, paths: Paths, slot: int, count: int) -> None:
    """If the finished node is one word, each path's guess at it goes into its next mask."""
    if slot >> 1 == WORD_LEVEL:
        for p in range(count):
            paths.masks[p] = next_mask(paths.masks[p], tree.words[at(tree.words_at[at(slot)] + p)])
