"""Heads whose message is a few values: the one that trains the trunk, and the two baselines."""

import math

import torch
from torch import Tensor, nn

from experiments.mnist.networks import WIDTH, Batch, Head, Trunk
from sidecode_server.models.layers import perceptron
from sidecode_server.models.row_fitting import surprise

_VALUES, _NORMALS, _LOGISTICS = 12, 8, 4


class Ideal(Head):
    """Noisy values, under a prior that the side sets. Nothing is sent: the others start from it."""

    def __init__(self, price: float) -> None:
        super().__init__(price)
        self.means = nn.Linear(WIDTH, _VALUES)
        self.log_deviations = nn.Linear(WIDTH, _VALUES)
        self.log_deviations.bias.data -= 1
        self.prior = perceptron(WIDTH, WIDTH, _NORMALS * (1 + 2 * _VALUES))
        self.hint = nn.Linear(_VALUES, WIDTH)

    def loss(self, trunk: Trunk, batch: Batch, done: float) -> Tensor:
        means, logs = self.means(batch.features).float(), self.log_deviations(batch.features)
        latents = means + logs.exp() * torch.randn_like(means)
        mixture = self.prior(batch.contexts).float().unflatten(1, (_NORMALS, -1))
        logits, centres, log_spreads = mixture.split([1, _VALUES, _VALUES], 2)
        expected = logits[..., 0].log_softmax(1) + _log_normal(
            latents[:, None], centres, log_spreads
        )
        nats: Tensor = _log_normal(latents, means, logs.float()) - expected.logsumexp(1)
        # Bits are cheap at first, or few values would come alive.
        price: float = self.price * min(0.2 + 4 * done, 1)
        return trunk.errors(self.hint(latents)[:, None], batch)[:, 0] + price * nats / math.log(2)

    def noises(self, features: Tensor) -> Tensor:
        """Each value's usual deviation."""
        deviations: Tensor = self.log_deviations(features).exp().mean(0)
        return deviations

    @torch.no_grad()
    def clearest(self, count: int, features: Tensor, spread: Tensor) -> tuple[nn.Linear, nn.Linear]:
        """Layers to and from the values that stand out most, centred and in units of `spread`."""
        means = self.means(features)
        kept, centre = (means.std(0) / self.noises(features)).topk(count).indices, means.mean(0)
        values, hint = nn.Linear(WIDTH, count), nn.Linear(count, WIDTH)
        values.weight.copy_((self.means.weight / spread[:, None])[kept])
        values.bias.copy_(((self.means.bias - centre) / spread)[kept])
        hint.weight.copy_((self.hint.weight * spread)[:, kept])
        hint.bias.copy_(self.hint(centre))
        return values, hint


class Normal(Head):
    """The paper's β-VAE: a mean and a deviation for each value, against the standard normal."""

    def __init__(self, price: float, values: int, ideal: Ideal, features: Tensor) -> None:
        super().__init__(price)
        self.means, self.hint = ideal.clearest(values, features, ideal.means(features).std(0))
        self.deviations = nn.Linear(WIDTH, values)
        self.deviations.weight.data.zero_()
        self.deviations.bias.data.fill_(-1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.means(features).float(), self.deviations(features).float().sigmoid()

    def loss(self, trunk: Trunk, batch: Batch, done: float) -> Tensor:
        means, deviations = self(batch.features)
        hints = self.hint(means + deviations * torch.randn_like(means))
        return trunk.errors(hints[:, None], batch)[:, 0] + self.price * divergence(
            means, deviations
        )


class Rounded(Head):
    """As in NDIC: rounded values, each with a distribution of its own that ignores the side."""

    def __init__(self, price: float, values: int, ideal: Ideal, features: Tensor) -> None:
        super().__init__(price)
        step = math.sqrt(12) * ideal.noises(features)  # Rounding then adds the same noise.
        self.values, self.hint = ideal.clearest(values, features, step)
        self.prior = nn.Parameter(0.5 * torch.randn(values * _LOGISTICS * 3) - 0.5)

    def forward(self, features: Tensor) -> Tensor:
        rounded: Tensor = self.values(features).round()
        return rounded

    def loss(self, trunk: Trunk, batch: Batch, done: float) -> Tensor:
        values = self.values(batch.features).float()
        noisy = values + torch.rand_like(values) - 0.5
        bits = surprise(self.prior.expand(len(values), -1), noisy, 1).sum(1) / math.log(2)
        latents = noisy if done < 0.3 else values + (values.round() - values).detach()
        return trunk.errors(self.hint(latents)[:, None], batch)[:, 0] + self.price * bits


def divergence(means: Tensor, deviations: Tensor) -> Tensor:
    """Of each row from the standard normal, in bits."""
    return ((means**2 + deviations**2 - 1) / 2 - deviations.log()).sum(1) / math.log(2)


def _log_normal(points: Tensor, means: Tensor, log_deviations: Tensor) -> Tensor:
    """Up to a constant."""
    return -(((points - means) / log_deviations.exp()).square() / 2 + log_deviations).sum(-1)
