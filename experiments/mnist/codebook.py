"""A head whose message is a codeword: a hint for the decoder, with odds that the side sets.

A codeword's number is its colour, which the trellis gives, and then its shade within that colour.
"""

import copy
import math

import torch
from torch import Tensor, nn

from experiments.mnist.latents import Ideal
from experiments.mnist.networks import WIDTH, Batch, Head, Trunk
from experiments.mnist.trellis import FREE_BITS, Trellis

_TRAINING_MEMORY = 8  # A codebook serves any trellis, so a quick one does for training.
_RIVALS, _SHORTLIST = 3, 10  # Each step tries so many codewords, of the encoder's favourites.
_JITTER = 1.5  # On the forecasts, in squared error, so that runners-up are trained too.
_CONTENTION = 4.5  # A codeword forecast to cost so much more matters e times less.
_FORECAST_WEIGHT = 1 / 3
_LLOYD_ROUNDS = 6


class Codebook(Head):
    def __init__(
        self, price: float, path_bits: int, shades: int, ideal: Ideal, features: Tensor
    ) -> None:
        """It starts as a quantiser of the ideal head's values."""
        super().__init__(price)
        self.trellis, self.shades = Trellis(path_bits, _TRAINING_MEMORY), shades
        size, noises = shades << (path_bits + FREE_BITS), ideal.noises(features)
        values = ideal.means(features) / noises
        points = _centroids(values + torch.randn_like(values) / 2, size)
        nearness = (-torch.cdist(points, points).square() / 4).exp()
        points = points[scatter(nearness, path_bits + FREE_BITS).argsort(stable=True)]

        # Codewords learn from their neighbours through `hint`, and alone through `quirks`.
        self.points, self.hint = nn.Parameter(points * noises), copy.deepcopy(ideal.hint)
        self.quirks = nn.Parameter(torch.zeros(size, WIDTH))
        self.merits = nn.Linear(WIDTH, size)  # At first, by the distance from each point.
        self.merits.weight.data = points / noises @ ideal.means.weight
        self.merits.bias.data = points / noises @ ideal.means.bias - points.square().sum(1) / 2
        self.prior = copy.deepcopy(ideal.prior)
        self.prior[-1] = nn.Linear(WIDTH, size)

    def hints(self) -> Tensor:
        hints: Tensor = self.hint(self.points)
        return hints + self.quirks.to(hints.dtype)

    def forecasts(self, features: Tensor) -> Tensor:
        """What the sender expects each codeword to cost, up to a constant for each image."""
        merits: Tensor = self.merits(features)
        return merits * (-self.price / math.log(2))

    def log_odds(self, contexts: Tensor) -> Tensor:
        """Of each shade, given the side and the colour: (image, colour, shade)."""
        logits: Tensor = self.prior(contexts)
        return logits.view(len(logits), -1, self.shades).log_softmax(2)

    def lengths(self, contexts: Tensor) -> Tensor:
        """Of each codeword's shade, in bits."""
        return self.log_odds(contexts).flatten(1) / -math.log(2)

    def loss(self, trunk: Trunk, batch: Batch, done: float) -> Tensor:
        """The chosen codeword's cost, and how far the forecasts of it and of some rivals are off.

        Only forecasts choose. They never see the side, so they learn the mean cost over it.
        """
        forecasts, hints = self.forecasts(batch.features), self.hints()
        tried = self._try(forecasts.detach())
        with torch.no_grad():
            rivals = trunk.errors(hints[tried[:, 1:]], batch)
        errors = torch.cat([trunk.errors(hints[tried[:, :1]], batch), rivals], 1)
        bits = self.lengths(batch.contexts).gather(1, tried).float()
        # The prior knows nothing at first, so the forecasts ignore it.
        truths = (errors + self.price * min(8 * done, 1) * bits).detach()
        misses, weights = surprises(forecasts.gather(1, tried).float(), truths)
        misjudged = (weights * misses.square()).sum(1)
        return errors[:, 0] + self.price * bits[:, 0] + _FORECAST_WEIGHT * misjudged

    def _try(self, forecasts: Tensor) -> Tensor:
        """For each image, the codeword that is sent and then its rivals."""
        by_colour = forecasts.unflatten(1, (-1, self.shades))
        colours = self.trellis.colours(self.trellis.cheapest(by_colour.amin(2)))
        shades = by_colour[torch.arange(len(colours)), colours].float()
        shades += _JITTER * torch.empty_like(shades).exponential_().log()
        chosen = (colours * self.shades + shades.argmin(1))[:, None]
        others = forecasts.float().scatter_(1, chosen, math.inf)
        shortlist = others.topk(_SHORTLIST, largest=False, sorted=False).indices
        rivals = shortlist.gather(1, torch.rand(shortlist.shape).argsort(1)[:, :_RIVALS])
        return torch.cat([chosen, rivals], 1)


def surprises(forecasts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    """How much more each codeword costs than forecast, beside the others; and how it matters."""
    misses, weights = costs - forecasts, (-forecasts.detach() / _CONTENTION).softmax(1)
    return misses - (weights * misses).sum(1, keepdim=True), weights


def scatter(nearness: Tensor, bits: int) -> Tensor:
    """Labels in equal shares. Each bit, from the lowest, parts near items that the rest left."""
    labels = torch.zeros(len(nearness), dtype=torch.int64)
    for bit in range(bits):
        for label in range(1 << bit):
            group = (labels == label).nonzero()[:, 0]
            labels[group[_halve(nearness[group][:, group])]] += 1 << bit
    return labels


def _halve(nearness: Tensor) -> Tensor:
    """Swaps pairs between two halves while that lessens the nearness within them."""
    nearness, signs = nearness.double().fill_diagonal_(0), torch.ones(len(nearness)).double()
    signs[::2] = -1
    while True:
        crowding = signs * (nearness @ signs)
        first = crowding.where(signs > 0, -math.inf).argmax()
        gains = (crowding[first] + crowding + 2 * nearness[first]).where(signs < 0, -math.inf)
        if gains.max() < 1e-9:
            return signs > 0
        signs[first], signs[gains.argmax()] = -1, 1


def _centroids(values: Tensor, count: int) -> Tensor:
    points = values[torch.arange(count) % len(values)]
    for _ in range(_LLOYD_ROUNDS):
        nearest = torch.cat([torch.cdist(some, points).argmin(1) for some in values.split(1024)])
        cells = nearest[:, None].expand_as(values)
        points = points.scatter_reduce(0, cells, values, "mean", include_self=False)
    return points
