"""The codewords as the leaves of a tree, so that a row can be told a step at a time.

Level 0 is the root, each digit leads one level down, and the last level is the codewords. A node
goes by the number of its first codeword.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.joint import table
from sidecode_core.joint.network import Floats
from sidecode_core.joint.table import CodeTable, Labels
from sidecode_core.lattice.grid import cast

LEVELS, RADIX = 3, 8  # Of the digits.

Rows = NDArray[np.intp]


class Tree:
    def __init__(self, frequencies: NDArray[np.int64], digits: NDArray[np.uint8]) -> None:
        self.frequencies, self.digits = frequencies, digits
        self.bottom = len(digits) + 1
        # (levels, codewords): the node above each codeword.
        self.nodes = np.zeros((self.bottom + 1, len(frequencies)), np.int32)
        for level, digit in enumerate(digits):
            paths = RADIX * self.nodes[level] + digit
            _, first, which = np.unique(paths, return_index=True, return_inverse=True)
            self.nodes[level + 1] = first[which]
        self.nodes[-1] = np.arange(len(frequencies))

    def means(self, level: int, values: Floats) -> Floats:
        """For each codeword, the mean of `values` under its node. This is bit-exact."""
        if level == self.bottom:
            return values
        nodes, sums = self.nodes[level], np.zeros_like(values)
        np.add.at(sums, nodes, values * self.frequencies[:, None])
        return np.asarray(sums[nodes] / np.bincount(nodes, self.frequencies)[nodes, None])


class Walk:
    """How far down each of a chunk's rows has come. Both ends keep one, in step."""

    def __init__(self, tree: Tree, labels: Labels) -> None:
        """The sender starts with the true `labels`, and the server with zeros."""
        self.tree, self.labels = tree, labels
        self.level = 0
        self.open: Rows = np.arange(len(labels))
        self._stopped: list[tuple[int, Rows]] = []

    @property
    def nodes(self) -> Labels:
        """Of the open rows."""
        return np.asarray(self.tree.nodes[self.level, self.labels[self.open]])

    def stop(self, mask: NDArray[np.bool_]) -> None:
        self._stopped.append((self.level, self.open[mask]))
        self.open = self.open[~mask]

    def give_digits(self) -> NDArray[np.int32]:
        """Step down one level. Binning takes signed integers, so the digits are centred."""
        digits = np.asarray(self.tree.digits[self.level, self.labels[self.open]], np.int32)
        self.level += 1
        return digits - RADIX // 2

    def take_digits(self, centred: NDArray[np.int32]) -> None:
        nodes, digits = self.tree.nodes, centred + RADIX // 2
        children = np.full((nodes.shape[1], RADIX), -1, np.int32)
        children[nodes[self.level], self.tree.digits[self.level]] = nodes[self.level + 1]
        found = children[self.nodes, digits % RADIX]
        if (found < 0).any() or (digits // RADIX).any():
            raise ProtocolError("a digit leads to no codeword")
        self.labels[self.open], self.level = found, self.level + 1

    def give_code(self, level: int) -> bytes:
        """Step down to `level`, by the entropy code."""
        targets = self.tree.nodes[level, self.labels]
        forks = self._forks(level)
        self.level = level
        return table.encode([(by, np.searchsorted(ends, targets[at])) for by, ends, at in forks])

    def take_code(self, level: int, code: bytes) -> None:
        forks = self._forks(level)
        runs = table.decode(code, [by for by, _, _ in forks], [len(at) for _, _, at in forks])
        for (_, ends, at), symbols in zip(forks, runs, strict=True):
            self.labels[at] = ends[symbols]
        self.level = level

    def reconstruct(self, reconstructions: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
        rows = np.empty((len(self.labels), reconstructions.shape[1]), dtype)
        for level, at in *self._stopped, (self.level, self.open):
            rows[at] = cast(self.tree.means(level, reconstructions)[self.labels[at]], dtype)
        return rows

    def _forks(self, level: int) -> list[tuple[CodeTable, Labels, Rows]]:
        """For each node with open rows, rising: a table, its nodes at `level`, and the rows."""
        tree, nodes = self.tree, self.nodes
        weights = np.bincount(tree.nodes[level], tree.frequencies).astype(np.int64)
        order = np.argsort(nodes, kind="stable")
        used, starts = np.unique(nodes[order], return_index=True)
        forks = []
        for node, rows in zip(used, np.split(self.open[order], starts)[1:], strict=True):
            ends = np.unique(tree.nodes[level, tree.nodes[self.level] == node])
            forks.append((CodeTable.from_counts(weights[ends]), ends, rows))
        return forks
