"""Log-densities that are −∞ outside their support, where torch's raise or mean nothing."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, MixtureSameFamily

LogDensity = Callable[[Tensor], Tensor]  # (rows, races, *event) to (rows, races), in nats.


def log_density(distribution: Distribution, points: Tensor) -> Tensor:
    event_dims = len(distribution.event_shape)
    if isinstance(distribution, MixtureSameFamily):  # Its parts may differ in support.
        parts = log_density(distribution.component_distribution, points.unsqueeze(-1 - event_dims))
        return (parts + distribution.mixture_distribution.logits).logsumexp(-1)
    if isinstance(distribution, Independent) and distribution.reinterpreted_batch_ndims:
        parts = log_density(distribution.base_dist, points)
        return parts.flatten(-distribution.reinterpreted_batch_ndims).sum(-1)
    try:
        support = distribution.support
    except NotImplementedError:
        support = None
    if support is None or (inside := support.check(points)).all():
        return distribution.log_prob(points)
    with torch.random.fork_rng():
        stand_in = distribution.sample()
    allowed = torch.where(inside[(..., *[None] * event_dims)], points, stand_in)
    return torch.where(inside, distribution.log_prob(allowed), -torch.inf)
