"""The networks that every method has: an encoder, and a decoder that sees the side."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from experiments.mnist.digits import HALF, SOURCE_PIXELS, Digits
from sidecode_server.models.layers import Affine, Residual, perceptron

WIDTH = 256
_SOURCE_FEATURES = 96
_DECODED_AT_ONCE = 1024  # So that the layers' outputs stay in the cache.


class Batch(NamedTuple):
    sources: Tensor
    features: Tensor  # Of the sources: the sender's.
    contexts: Tensor  # Of the sides: the server's.


class Trunk(nn.Module):
    """A method's head turns features into a message, and the message into the decoder's hint."""

    def __init__(self, digits: Digits) -> None:
        super().__init__()
        self.encoder = source_encoder(digits.sources)
        self.side_encoder = nn.Sequential(
            Affine(shift=1),  # The padding is then blank paper.
            nn.Unflatten(1, (1, HALF)),
            nn.Conv2d(1, 32, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Conv2d(32, 64, 3, stride=2, padding=1),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(64 * 4 * 4, WIDTH),
            nn.SiLU(),
            _block(),
        )
        # Marks a warped digit's context, so that its oddities are not expected of true ones.
        self.warped = nn.Parameter(torch.zeros(WIDTH))
        self.projection = nn.Linear(WIDTH, WIDTH)
        pixels = nn.Linear(WIDTH, SOURCE_PIXELS)
        pixels.bias.data = digits.sources.mean(0).clamp(-0.99, 0.99).atanh()
        self.decoder = nn.Sequential(nn.SiLU(), _block(), _block(), pixels, nn.Tanh())

    def forward(self, digits: Digits, strengths: Tensor) -> Batch:
        contexts = self.side_encoder(digits.sides)
        contexts = contexts + (strengths[:, None] * self.warped).to(contexts.dtype)
        return Batch(digits.sources, self.encoder(digits.sources), contexts)

    def decode(self, hints: Tensor, contexts: Tensor) -> Tensor:
        pixels: Tensor = self.decoder(hints + self.projection(contexts))
        return pixels

    def errors(self, hints: Tensor, batch: Batch) -> Tensor:
        """The summed squared error that each of (image, choice) hints would leave."""
        rows = _DECODED_AT_ONCE // hints.shape[1]
        parts = (each.split(rows) for each in (hints, batch.contexts, batch.sources))
        return torch.cat(
            [
                squared(self.decode(some, contexts[:, None]) - sources[:, None])
                for some, contexts, sources in zip(*parts, strict=True)
            ]
        )


class Head(nn.Module):
    """One method at one price: what a bit is worth, in squared error summed over an image."""

    def __init__(self, price: float) -> None:
        super().__init__()
        self.price = price

    def loss(self, trunk: Trunk, batch: Batch, done: float) -> Tensor:
        """Of each image, when this share of the training is `done`."""
        raise NotImplementedError


def squared(differences: Tensor) -> Tensor:
    return differences.square().sum(-1, dtype=torch.float32)


def source_encoder(sources: Tensor) -> nn.Sequential:
    first = nn.Linear(_SOURCE_FEATURES, WIDTH)
    return nn.Sequential(_Components(sources), first, nn.SiLU(), _block(), _block())


class _Components(nn.Module):
    """The leading principal components, half whitened."""

    def __init__(self, sources: Tensor) -> None:
        super().__init__()
        variances, directions = torch.linalg.eigh(sources.T.cov())
        deviations = variances[-_SOURCE_FEATURES:].clamp(1e-4).sqrt()
        weight = directions[:, -_SOURCE_FEATURES:] / (deviations * deviations.mean()).sqrt()
        self.weight, self.bias = (
            nn.Buffer(weight.T.contiguous()),
            nn.Buffer(-sources.mean(0) @ weight),
        )

    def forward(self, sources: Tensor) -> Tensor:
        return nn.functional.linear(sources, self.weight, self.bias)


def _block() -> Residual:
    return Residual(perceptron(WIDTH, WIDTH, WIDTH))
