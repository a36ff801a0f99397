"""The empirical Lagrangian on some rows, and the two steps that lower it."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from sidecode.joint import kernels
from sidecode.joint.losses import Array
from sidecode.joint.terms import LinearTerm, OwnTerm, Term
from sidecode_core.joint.network import Floats, batches
from sidecode_core.joint.table import Labels

Terms = Mapping[str, Term]
Entries = dict[str, Array]  # A codebook in the making: each term's entries, under its name.

_PARTNERS = 4


def take(terms: Terms, rows: Any) -> Terms:
    return {name: term.take(rows) for name, term in terms.items()}


def count_rows(terms: Terms) -> int:
    return len(next(iter(terms.values())).values)


class Lagrangian:
    """It holds the rows' statistics, and never a cost for every row and codeword."""

    def __init__(self, terms: Terms, dtype: type[np.floating[Any]] = np.float64) -> None:
        self.rows = count_rows(terms)
        self._own = {name: term for name, term in terms.items() if isinstance(term, OwnTerm)}
        self._linear = {name: term for name, term in terms.items() if isinstance(term, LinearTerm)}
        widths = [term.take(slice(0)).statistics().shape[1] for term in self._linear.values()]
        ends = [0, *itertools.accumulate(widths)]
        self._columns = dict(zip(self._linear, map(slice, ends, ends[1:]), strict=True))
        self._statistics = np.empty((self.rows, ends[-1]), dtype)
        self.baselines = np.zeros(self.rows)
        for part in batches(self.rows, ends[-1] + 1):
            for name, term in self._linear.items():
                self._statistics[part, self._columns[name]] = term.take(part).statistics()
                self.baselines[part] += term.take(part).baseline()

    def reweigh(self, name: str, term: LinearTerm) -> None:
        """Put the same term, with another weight, in its place. It must have no baseline."""
        self._linear[name] = term

    def costs(self, entries: Entries, rows: Any = slice(None)) -> Floats:
        """(rows, codewords)."""
        costs: Floats = self._statistics[rows] @ self._slopes(entries).T
        costs += self.baselines[rows, None]
        for name, term in self._own.items():
            costs += term.take(rows).costs(entries[name])
        return costs

    def nearest(self, entries: Entries) -> Labels:
        """The modified nearest neighbour of each row."""
        if self._statistics.dtype == np.float32 and not self._own:
            return kernels.cheapest(self._statistics, self._slopes(entries))
        parts = batches(self.rows, count_codewords(entries))
        labels = [self.costs(entries, part).argmin(axis=1) for part in parts]
        return np.concatenate(labels, dtype=np.int32)

    def settle(self, labels: Labels, current: Entries | None = None) -> tuple[Entries, float]:
        """The best entries for these cells, none of which is empty, and the mean cost with them."""
        entries, costs = self._centroids(self._sums(labels))
        total = self.baselines.sum() + costs.sum()
        for name, own in self._own.items():
            entries[name], cost = own.settle(labels, current[name] if current else None)
            total += cost
        return entries, float(total) / self.rows

    def merge(self, labels: Labels) -> Labels:
        """Join pairs of cells for as long as that lowers the cost. No cell may be empty.

        Nearest neighbours move a row at a time, so they miss the bits that two cells save as one.
        """
        if self._own:
            return labels
        sums, homes = self._sums(labels), np.arange(labels.max() + 1, dtype=np.int32)
        while len(sums) > 1 and (pairs := self._worthwhile_pairs(sums)):
            gone, kept = np.transpose(pairs)
            sums[kept] += sums[gone]
            moved = np.arange(len(sums))
            moved[gone] = kept
            sums, homes = np.delete(sums, gone, axis=0), renumber(moved)[homes]
        return homes[labels]

    def _worthwhile_pairs(self, sums: Floats) -> list[tuple[int, int]]:
        """Each cell is tried with the few codewords that it would find cheapest after its own."""
        entries, costs = self._centroids(sums)
        elsewhere = sums @ self._slopes(entries).T
        np.fill_diagonal(elsewhere, np.inf)
        near = np.argsort(elsewhere, axis=1)[:, : min(_PARTNERS, len(sums) - 1)].T
        changes = np.array([self._centroids(sums + sums[it])[1] - costs[it] for it in near])
        partners = near[changes.argmin(axis=0), np.arange(len(sums))]
        gains = costs - changes.min(axis=0)
        pairs, taken = [], set[int]()
        for cell in np.argsort(-gains)[: np.count_nonzero(gains > 0)]:
            if taken.isdisjoint(pair := (cell, partners[cell])):
                pairs.append(pair)
                taken.update(pair)
        return pairs

    def _sums(self, labels: Labels) -> Floats:
        sums = np.zeros((labels.max() + 1, self._statistics.shape[1]))
        kernels.add_up(self._statistics, labels, sums)
        return sums

    def _centroids(self, sums: Floats) -> tuple[Entries, Floats]:
        """Of the linear terms, with each cell's cost above its baselines."""
        entries, costs = {}, np.zeros(len(sums))
        for name, term in self._linear.items():
            entries[name] = term.centroids(sums[:, self._columns[name]])
            costs += np.vecdot(sums[:, self._columns[name]], term.slopes(entries[name]))
        return entries, costs

    def _slopes(self, entries: Entries) -> Floats:
        slopes = [term.slopes(entries[name]) for name, term in self._linear.items()]
        return np.hstack([np.empty((count_codewords(entries), 0)), *slopes])


def count_codewords(entries: Entries) -> int:
    return len(next(iter(entries.values())))


def select(entries: Entries, codewords: Any) -> Entries:
    return {name: each[codewords] for name, each in entries.items()}


def renumber(labels: Array) -> Labels:
    """So that no cell is empty."""
    used = np.bincount(labels) > 0
    return (np.cumsum(used, dtype=np.int32) - 1)[labels]
