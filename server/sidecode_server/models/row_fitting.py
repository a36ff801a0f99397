"""Learning a model of rows from past pairs: the paper's classifier, or a mixture density."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from sidecode_core.errors import InputError
from sidecode_core.race.settings import LARGEST_BLOCK
from sidecode_server.models.layers import Affine
from sidecode_server.models.mixture.networks import surprisals
from sidecode_server.models.paired import MOST_TURNS
from sidecode_server.models.row_pairs import Advance, Pairs, moments
from sidecode_server.models.rows import RowModel

STEPS = 4000
_LATER_TURNS = 0.25  # The weight in the loss of the values whose turn has not come.
_LEAST_SCALE = 1 / 128  # Of a step.
_FINEST_STEP = 1 / 256  # Of a column's deviation.


def fit_ratio(
    source: ArrayLike,
    sides: Sequence[ArrayLike],
    noise: ArrayLike,
    *,
    encoders: Sequence[nn.Module] | None = None,
    head: nn.Module | None = None,
    steps: int = STEPS,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> RowModel:
    """A classifier of noisy rows beside their own side, against normal draws beside it.

    Given `encoders` stay as they are. They and the `head` go into the result.
    """
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        pairs = Pairs(source, sides, encoders, head)
        if pairs.width > LARGEST_BLOCK:
            raise InputError(
                f"a ratio is for rows of up to {LARGEST_BLOCK} values, not {pairs.width}"
            )
        noises = pairs.beside(noise)
        if not ((noises > 0) & noises.isfinite()).all():
            raise InputError("noise must be positive")
        means = pairs.rows.mean(0)
        deviations = (pairs.rows.var(0) + noises.square().mean(0)).sqrt()
        network = pairs.network(means, deviations, 1)

        def loss(at: Tensor) -> Tensor:
            context, draws = pairs.context(at), torch.randn(2, len(at), pairs.width)
            noisy, foils = pairs.rows[at] + noises[at] * draws[0], means + deviations * draws[1]
            logits = network(torch.cat([torch.stack([noisy, foils]), context.expand(2, -1, -1)], 2))
            return (functional.softplus(-logits[0]) + functional.softplus(logits[1])).mean()

        pairs.train(network, loss, steps, advance)
        return pairs.model(ratio=network, reference=(means.numpy(), deviations.numpy()))


def fit_density(
    source: ArrayLike,
    sides: Sequence[ArrayLike],
    step: float = 0.0,
    *,
    components: int = 3,
    chained: bool = True,
    encoders: Sequence[nn.Module] | None = None,
    head: nn.Module | None = None,
    steps: int = STEPS,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> RowModel:
    """A mixture for each value. `step` is that of the grid, if the source is already on one."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        pairs = Pairs(source, sides, encoders, head)
        means, deviations = moments(pairs.rows)
        zeros, ones = torch.zeros_like(means), torch.ones_like(means)
        scale, shift = (
            torch.stack(each, 1).repeat(1, components).ravel()
            for each in ((ones, deviations, ones), (zeros, means, deviations.log() - 1))
        )
        own = pairs.width * 2 * chained
        network = pairs.network(
            torch.cat([means, zeros])[:own], torch.cat([deviations, ones])[:own], len(scale)
        ).append(Affine(scale.shape, scale, shift))
        turns, cell = (
            torch.arange(pairs.width) % MOST_TURNS,
            (_FINEST_STEP * deviations).clamp(step),
        )

        def loss(at: Tensor) -> Tensor:
            rows, inputs, weights = pairs.rows[at], pairs.context(at), ones
            if chained:
                turn = torch.randint(int(turns.max()) + 1, (len(at), 1))
                known, weights = turns < turn, (turns == turn) + _LATER_TURNS * (turns > turn)
                inputs = torch.cat([torch.where(known, rows, means), known, inputs], 1)
            return (weights * surprise(network(inputs), rows, cell)).sum(1).mean()

        pairs.train(network, loss, steps, advance)
        reference = means.numpy(), deviations.numpy()
        return pairs.model(density=network, chained=chained, reference=reference)


def surprise(outputs: Tensor, rows: Tensor, step: Tensor | float) -> Tensor:
    """In nats, of the interval of `step` round each value, under a density network's outputs."""
    logits, means, log_scales = outputs.float().view(*rows.shape, -1, 3).unbind(-1)
    cell = torch.as_tensor(step)[..., None]
    scales = log_scales.exp() / cell + _LEAST_SCALE
    return surprisals(torch.stack([logits, means / cell, scales.log()]).movedim(-1, 1), rows / step)
