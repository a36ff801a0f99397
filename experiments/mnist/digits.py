"""Digits on [-1, 1], cut in two: the server has the bottom-left quadrant, the sender the rest."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from experiments.images import Bytes

SIZE, HALF = 28, 14
IN_SIDE = torch.zeros(SIZE, SIZE, dtype=torch.bool)
IN_SIDE[HALF:, :HALF] = True
SOURCE_PIXELS = SIZE * SIZE - HALF * HALF


class Digits(NamedTuple):
    sources: Tensor  # (image, 588)
    sides: Tensor  # (image, 14, 14)

    @classmethod
    def of(cls, images: Tensor) -> "Digits":
        return cls(images[:, ~IN_SIDE], images[:, HALF:, :HALF].contiguous())

    def images(self) -> Tensor:
        whole = self.sources.new_empty(len(self.sources), SIZE, SIZE)
        whole[:, ~IN_SIDE], whole[:, IN_SIDE] = self.sources, self.sides.flatten(1)
        return whole

    def errors(self, decoded: Tensor) -> Tensor:
        """Each image's mean squared error, over all of its pixels. The side's count as exact."""
        return (decoded - self.sources).square().sum(1) / SIZE**2


def scaled(images: Bytes) -> Tensor:
    return torch.from_numpy(images) / 127.5 - 1


def hold_back(images: Tensor) -> tuple[Tensor, Tensor]:
    """The images that are learnt, and the twelfth on which choices are made."""
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    learnt = len(images) * 11 // 12
    return images[order[:learnt]], images[order[learnt:]]


def warp(images: Tensor, strength: float) -> Tensor:
    """As another hand might have drawn them. They stay centred, as MNIST's are."""
    count = len(images)
    linear = torch.eye(2) + torch.randn(count, 2, 2) * torch.tensor([[0.08, 0.1], [0.08, 0.02]])
    centre = torch.full((2, 1), 1 / SIZE)
    grid = functional.affine_grid(
        torch.cat([linear, centre - linear @ centre], 2), [count, 1, SIZE, SIZE], False
    )
    pulls = 0.04 * strength * torch.randn(count, 2, 4, 4)
    bends = functional.interpolate(pulls, SIZE, mode="bilinear")
    inks = functional.grid_sample(
        images[:, None] + 1, grid + bends.permute(0, 2, 3, 1), align_corners=False
    )
    moved, boldness = inks[:, 0] - 1, 0.12 * strength * torch.randn(count, 1, 1)
    return (1.15 * moved + boldness * (1 - moved**2)).clamp(-1, 1)  # The factor undoes the blur.
