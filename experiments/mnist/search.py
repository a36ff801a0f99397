"""The sender's choice of codewords for a batch. It is given the sources, and never the sides."""

import torch
from torch import Tensor

from experiments.mnist.codebook import Codebook, surprises
from experiments.mnist.guessing import Guesser
from experiments.mnist.networks import Batch, Trunk
from experiments.mnist.trellis import Trellis
from experiments.precision import enable_autocast

_REHEARSED = 24  # Codewords for each image: those with the best forecasts.
_TRUST = 0.35  # In a rehearsal, where it differs from the forecast.
_AT_ONCE = 500


def choose(
    trunk: Trunk, codebook: Codebook, guesser: Guesser, trellis: Trellis, sources: Tensor
) -> tuple[Tensor, Tensor]:
    """The path through the trellis, and each image's shade."""
    parts = [_rehearse(trunk, codebook, guesser, some) for some in sources.split(_AT_ONCE)]
    costs, shades = torch.cat(parts).unflatten(1, (-1, codebook.shades)).min(2)
    path = trellis.cheapest(costs)
    return path, shades[torch.arange(len(path)), trellis.colours(path)]


def _rehearse(trunk: Trunk, codebook: Codebook, guesser: Guesser, sources: Tensor) -> Tensor:
    """Each codeword's forecast, corrected by running the server's networks on guessed sides."""
    features = trunk.encoder(sources)
    forecasts = codebook.forecasts(features)
    best, tried = forecasts.topk(_REHEARSED, largest=False)
    sides, log_chances = guesser(sources)
    costs = torch.zeros_like(best)
    with enable_autocast():
        hints = codebook.hints()[tried]
        for side, chance in zip(sides.unbind(1), log_chances.exp().unbind(1), strict=True):
            batch = Batch(sources, features, trunk.side_encoder(side))
            bits = codebook.lengths(batch.contexts).gather(1, tried)
            costs += chance[:, None] * (trunk.errors(hints, batch) + codebook.price * bits)
    misses, _ = surprises(best, costs)
    return forecasts.scatter_add(1, tried, _TRUST * misses)
