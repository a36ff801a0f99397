"""What the side rows say about the rest of each open row's codeword. All of this is policy."""

from dataclasses import dataclass

import numpy as np

from sidecode_core.joint.network import Floats, batches
from sidecode_core.joint.side import Head, SideModel
from sidecode_core.joint.table import Labels
from sidecode_core.joint.tree import RADIX, Rows, Walk
from sidecode_server.beliefs import Beliefs

_DRAWS = 48  # Of codewords, to stand for a row's whole distribution.
_DOUBT = 0.002  # The share of the odds that ignores the side rows, in case they mislead.
_POINT = 0.02  # The scale of a logistic that covers one integer.


@dataclass(frozen=True)
class Outlook:
    """One row for each open row."""

    odds: Floats  # (rows, RADIX): of the next digit.
    savings: Floats  # The bits that those odds save over the entropy code, in expectation.
    means: Floats  # Of the predictor's output. These two only where asked for.
    gains: Floats  # How much lower the expected loss would be with the codeword known.

    def beliefs(self, rows: Rows) -> Beliefs:
        weights = self.odds[rows].T.astype(np.float32)
        digits = np.arange(RADIX, dtype=np.float32)[:, None] - RADIX // 2
        return Beliefs(*np.broadcast_arrays(weights, digits, np.float32(_POINT)))


def look(walk: Walk, model: SideModel, side: Floats, head: Head | None) -> Outlook:
    tree, nodes, count = walk.tree, walk.nodes, len(walk.open)
    # In this order, draws at even steps spread over the tree.
    order = np.lexsort(tree.digits[::-1]).astype(np.int32)
    above = tree.nodes[walk.level, order]
    frequencies = tree.frequencies[order] / tree.frequencies.sum()
    next_digits = tree.digits[min(walk.level, len(tree.digits) - 1), order]
    by_digit = (next_digits[:, None] == np.arange(RADIX)).astype(np.float64)
    plain = np.zeros((len(order), RADIX))
    np.add.at(plain, above, frequencies[:, None] * by_digit)

    width = head.network.width if head else 0
    odds, means, gains = np.empty((count, RADIX)), np.empty((count, width)), np.zeros(count)
    for part in batches(count, max(model.prior.widest, _DRAWS * (width + side.shape[1]))):
        rows = side[walk.open[part]]
        chances = model.prior(rows)[:, order] + _DOUBT * frequencies
        chances *= above == nodes[part, None]
        chances /= chances.sum(axis=1, keepdims=True)
        odds[part] = chances @ by_digit
        if head and len(rows):
            means[part], gains[part] = _foresee(head, order, chances, rows)
    usual = plain[nodes] / plain[nodes].sum(axis=1, keepdims=True)
    ratios = np.divide(odds, usual, out=np.ones_like(odds), where=odds > 0)
    return Outlook(odds, np.vecdot(odds, np.log2(ratios)), means, gains)


def _foresee(head: Head, order: Labels, chances: Floats, side: Floats) -> tuple[Floats, Floats]:
    """Systematic sampling: a codeword is drawn as often as its chance covers a mark."""
    marks = np.diff(np.floor(_DRAWS * chances.cumsum(axis=1) + 0.5), axis=1, prepend=0)
    rows, places = np.nonzero(marks)
    weights, starts = marks[rows, places] / _DRAWS, np.searchsorted(rows, np.arange(len(side)))
    outputs = head.means(order[places], side[rows])
    means = np.add.reduceat(weights[:, None] * outputs, starts)
    return means, _risk(head, means) - np.add.reduceat(weights * _risk(head, outputs), starts)


def _risk(head: Head, means: Floats) -> Floats:
    """The expected loss of the best decision, up to a term that is linear in the outputs.

    Where the prediction is a distribution, the decision is taken to be its likeliest class.
    """
    if head.costs is not None:
        parts = batches(len(means), head.costs.shape[1])
        return np.concatenate([(means[part] @ head.costs).min(axis=1) for part in parts])
    risks = -means.max(axis=1) if head.network.gives_probabilities else -np.vecdot(means, means)
    return np.asarray(risks)
