"""C-VFL's baselines, which make no use of the side: scalar and 2-D lattice codebooks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import constriction
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int32]  # (row, part)


class Codebook(NamedTuple):
    """A row is cut into parts as long as a point, and each goes to its nearest point."""

    points: Tensor

    def indices(self, values: Tensor) -> Tensor:
        parts: Tensor = values.detach().unflatten(1, (-1, self.points.shape[1]))
        return (self.points.square().sum(1) / 2 - parts @ self.points.T).argmin(2)

    def values(self, indices: Tensor) -> Tensor:
        return self.points[indices].flatten(1)

    def nearest(self, values: Tensor) -> Tensor:
        return self.values(self.indices(values))

    def fixed_bits(self, values: int) -> float:
        return math.log2(len(self.points)) * values / self.points.shape[1]


def scalar(count: int, reach: float) -> Codebook:
    """Equal cells that cover ± reach."""
    return Codebook(((torch.arange(count) + 0.5) / count * 2 - 1)[:, None] * reach)


def lattice(count: int, reach: float) -> Codebook:
    """Hexagonal cells that cover a disc of that radius."""
    steps = torch.arange(-math.isqrt(count) - 1, math.isqrt(count) + 2).float()
    points = torch.cartesian_prod(steps, steps) @ torch.tensor([[1, 0], [0.5, 0.75**0.5]])
    inner = points[(points - torch.tensor([0.2, 0.1])).norm(dim=1).argsort()[:count]]
    spacing = reach * math.sqrt(math.pi / count / 0.75**0.5)
    return Codebook((inner - inner.mean(0)) * spacing)


class EntropyCoder:
    """Codes each part of a row given those before it, so it gains from their dependence too."""

    def __init__(self, examples: Indices, count: int) -> None:
        self._examples, self._count = examples, count
        self._model = constriction.stream.model.Categorical(perfect=False)

    def encode(self, indices: Indices) -> bytes:
        encoder = constriction.stream.queue.RangeEncoder()
        for part, chances in enumerate(self._chances(indices)):
            encoder.encode(indices[:, part].copy(), self._model, chances)
        return bytes(encoder.get_compressed())

    def decode(self, message: bytes, rows: int) -> Indices:
        decoder = constriction.stream.queue.RangeDecoder(np.frombuffer(message, np.uint32))
        indices = np.zeros((rows, self._examples.shape[1]), np.int32)
        for part, chances in enumerate(self._chances(indices)):
            indices[:, part] = decoder.decode(self._model, chances)
        return indices

    def _chances(self, indices: Indices) -> Iterator[NDArray[np.float64]]:
        """For each part in turn. It reads a part of `indices` only after giving its chances."""
        known = len(self._examples)
        contexts = np.zeros(known + len(indices), np.int64)
        for part, seen in enumerate(self._examples.T):
            alone = np.bincount(seen, minlength=self._count) + 0.5
            counts = np.tile(alone / alone.sum(), (int(contexts.max()) + 1, 1))
            np.add.at(counts, (contexts[:known], seen), 1)
            yield counts[contexts[known:]]
            longer = contexts * self._count + np.concatenate([seen, indices[:, part]])
            contexts = np.unique(longer, return_inverse=True)[1]
