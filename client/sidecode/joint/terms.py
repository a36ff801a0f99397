"""One term of the Lagrangian, on some rows: the distortion, the task's loss, or the length.

A codeword has an entry in each term for each *situation*: a kind of side row that the decoder may
hold. Without side data there is just one.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sidecode.joint.losses import Array, LinearLoss
from sidecode.joint.own_losses import Loss
from sidecode_core.joint.network import Floats, batches
from sidecode_core.joint.table import Labels


@dataclass(frozen=True)
class _Term:
    weight: float
    values: Array  # (rows, situations, any). Entries are (codewords, situations, any).
    shares: Array  # (rows, situations): the odds of each, for one who sees only the row.

    def take(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows], shares=self.shares[rows])

    def _floats(self) -> Floats:
        return np.asarray(self.values, np.float64)


@dataclass(frozen=True)
class LinearTerm(_Term):
    loss: LinearLoss

    def baseline(self) -> Floats:
        return np.asarray(self.weight * np.vecdot(self.loss.baseline(self._floats()), self.shares))

    def statistics(self) -> Floats:
        """(rows, columns)."""
        return _flat(self.loss.statistics(self._floats()) * self.shares[..., None])

    def slopes(self, entries: Array) -> Floats:
        """(codewords, columns)."""
        return _flat(self.weight * self.loss.slopes(entries))

    def centroids(self, sums: Floats) -> Array:
        return self.loss.centroids(sums.reshape(len(sums), self.shares.shape[1], -1))


@dataclass(frozen=True)
class OwnTerm(_Term):
    """It has one situation."""

    loss: Loss

    def costs(self, entries: Floats) -> Floats:
        """(rows, codewords)."""
        parts = batches(len(self.values), entries.size)
        losses = [self.loss(self.take(part)._floats(), entries[None, :, 0]) for part in parts]
        return self.weight * np.concatenate(losses)

    def settle(self, labels: Labels, current: Floats | None) -> tuple[Floats, float]:
        """Entries for these cells, none worse than the `current` one, and their total cost."""
        cells = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        entries, total = [], 0.0
        for label, rows in enumerate(cells):
            values = self.take(rows)._floats()[:, 0]
            tried = [*self.loss.candidates(values), *([] if current is None else current[label])]
            sums = [self.loss(values, entry[None]).sum() for entry in tried]
            entries.append(tried[np.argmin(sums)])
            total += min(sums)
        return np.array(entries)[:, None], self.weight * total


Term = LinearTerm | OwnTerm


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), array.shape[1] * array.shape[2])
