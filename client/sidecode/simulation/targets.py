"""What a race aims at, and how many candidates that takes."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from sidecode import bounds
from sidecode.simulation.densities import LogDensity, log_density
from sidecode.simulation.proposals import Proposal
from sidecode.simulation.randomness import MOST_CANDIDATES
from sidecode.simulation.samplers import Sampler
from sidecode_core.errors import InputError, LimitError

Target = Distribution | Sampler | LogDensity

_DRAWS = 1024
_OCTAVES = 48  # Of the ratio. A larger one is out of any race's reach.


def count_races(target: Target, proposal: Proposal, count: int | None) -> int:
    """One for each of the batch, or `count` of a target that has none."""
    laws = [law for law in (target, *proposal.distributions) if isinstance(law, Distribution)]
    if any(len(law.batch_shape) > 1 for law in laws):
        raise InputError("a batch has one axis, of races: wrap the others in Independent")
    if len(events := {tuple(law.event_shape) for law in laws}) > 1:
        raise InputError(f"the distributions' event shapes differ: {sorted(events)}")
    sizes = {size for law in laws for size in law.batch_shape if size != 1}
    sizes.update([] if count is None else [count])
    if len(sizes) > 1:
        raise InputError(f"the numbers of races differ: {sorted(sizes)}")
    return sizes.pop() if sizes else 1


def log_ratios(target: Target, proposal: Proposal, points: Tensor) -> Tensor:
    """log(target / proposal) in nats, (rows, races). It is not finite where the proposal is 0."""
    if isinstance(target, Distribution):
        aimed = log_density(target, points)
    else:
        aimed = (target.log_prob if isinstance(target, Sampler) else target)(points)
    proposed = proposal.log_prob(points)
    for name, density in (("target", aimed), ("proposal", proposed)):
        if density.shape != points.shape[:2]:
            raise InputError(
                f"the {name}'s log-density has shape {tuple(density.shape)},"
                f" not {tuple(points.shape[:2])}"
            )
        if density.isnan().any():
            raise InputError(f"the {name}'s log-density is NaN at some candidates")
    return aimed - proposed


def choose_candidates(target: Target, proposal: Proposal, count: int, tolerance: float) -> int:
    """Section 7's rule: the batch's largest 2^(divergence + t), for a t that meets `tolerance`.

    The section's own t is over 69 bits for 1%, so t comes from `bounds.shortfall` instead.
    """
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must be between 0 and 1, not {tolerance}")
    if isinstance(target, Distribution) and len(proposal.distributions) == len(proposal.strata):
        count = count_races(target, proposal, None)  # Repeats of one race need only one look.
    shares = _ratio_histograms(target, proposal, count)
    ratios = np.exp2(np.arange(_OCTAVES + 1))
    for bits in range(1, MOST_CANDIDATES.bit_length()):
        candidates = (1 << bits) + -(1 << bits) % len(proposal.strata)
        if (shares @ bounds.shortfall(ratios, candidates)).max() <= tolerance:
            return candidates
    raise LimitError(
        f"no race of {MOST_CANDIDATES:,} candidates reaches the target:"
        " use a proposal that is nearer to it, or fewer dimensions in a race"
    )


def _ratio_histograms(target: Target, proposal: Proposal, count: int) -> bounds.Floats:
    """For each race, the share of the target's draws whose ratio rounds up to each power of two."""
    counts = torch.zeros(_OCTAVES + 1, count, dtype=torch.int64)
    rows = min(proposal.rows_at_once(count), _DRAWS)
    batches = -(-_DRAWS // rows)
    with torch.random.fork_rng():
        torch.manual_seed(0)  # Only the sender draws these, so torch's generator will do.
        for _ in range(batches):
            ratios = log_ratios(target, proposal, _draw(target, rows, count)) / math.log(2)
            octaves = ratios.nan_to_num(0).ceil().clamp(0, _OCTAVES).long().cpu()
            counts.scatter_add_(0, octaves, torch.ones_like(octaves))
    return np.asarray(counts.numpy().T / (rows * batches))


def _draw(target: Target, rows: int, count: int) -> Tensor:
    if isinstance(target, Sampler):
        shape = rows, count, target.uniforms
        return target.points(torch.rand(shape, dtype=target.dtype, device=target.device))
    if not isinstance(target, Distribution):
        raise InputError("a bare log-density cannot be drawn from: say how many candidates")
    drawn = target.sample((rows, count // target.batch_shape.numel()))
    return drawn.reshape(rows, count, *target.event_shape)
