"""Distributions as functions of uniform numbers, which is how both ends draw the same points."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, distributions
from torch.distributions import Distribution

from sidecode.simulation.densities import LogDensity, log_density
from sidecode_core.errors import InputError


@dataclass(frozen=True)
class Sampler:
    """A distribution of your own.

    `sample` turns uniform numbers, (rows, races, `uniforms`), into points, (rows, races, *event),
    and uses no other randomness. The numbers come with this dtype, on this device.
    """

    sample: Callable[[Tensor], Tensor]
    log_prob: LogDensity
    uniforms: int = 1
    dtype: torch.dtype = torch.float32
    device: torch.device | str = "cpu"

    def __post_init__(self) -> None:
        if self.dtype not in (torch.float32, torch.float64):
            raise InputError(f"the race needs float32 or float64, not {self.dtype}")
        if self.uniforms < 1:
            raise InputError(f"a sampler takes 1 or more uniform numbers, not {self.uniforms}")

    def points(self, uniforms: Tensor) -> Tensor:
        edge = torch.finfo(self.dtype).eps / 2  # Any nearer to 0 or 1, and quantiles overflow.
        return self.sample(uniforms[..., : self.uniforms].clamp(edge, 1 - edge))


def as_sampler(law: Distribution | Sampler) -> Sampler:
    if isinstance(law, Sampler):
        return law
    if not isinstance(law, Distribution):
        raise InputError(f"a proposal is a Distribution or a Sampler, not a {type(law).__name__}")
    sample, uniforms, like = _inverse(law)
    return Sampler(sample, functools.partial(log_density, law), uniforms, like.dtype, like.device)


class _Inverse(NamedTuple):
    sample: Callable[[Tensor], Tensor]  # (..., *batch, uniforms) to (..., *batch, *event)
    uniforms: int
    like: Tensor  # For its dtype and device.


def _inverse(law: Distribution) -> _Inverse:
    match law:
        case distributions.Categorical():
            return _Inverse(lambda u: _category(law.probs, u[..., 0]), 1, law.probs)
        case distributions.Bernoulli():
            return _Inverse(lambda u: (u[..., 0] < law.probs).to(u.dtype), 1, law.probs)
        case distributions.MultivariateNormal():
            return _Inverse(
                lambda u: law.loc + (law.scale_tril @ torch.special.ndtri(u)[..., None])[..., 0],
                law.event_shape.numel(),
                law.loc,
            )
        case distributions.Independent():
            base, axes = _inverse(law.base_dist), law.event_shape[: law.reinterpreted_batch_ndims]
            return base._replace(
                sample=lambda u: base.sample(u.unflatten(-1, (*axes, base.uniforms))),
                uniforms=torch.Size(axes).numel() * base.uniforms,
            )
        case distributions.TransformedDistribution():
            base, transform = (
                _inverse(law.base_dist),
                distributions.ComposeTransform(law.transforms),
            )
            return base._replace(sample=lambda u: transform(base.sample(u)))
        case distributions.MixtureSameFamily():
            parts = _inverse(law.component_distribution)
            sample = functools.partial(_mixed, law, parts)
            return parts._replace(sample=sample, uniforms=1 + parts.uniforms)
    if type(law).icdf is Distribution.icdf:
        raise InputError(
            f"torch has no quantile function for {type(law).__name__}: propose with a Sampler"
        )
    return _Inverse(lambda u: law.icdf(u[..., 0]), 1, law.icdf(torch.tensor(0.5)))


def _category(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    edges = probabilities.cumsum(-1).reshape(-1, probabilities.shape[-1])
    uniforms, _ = torch.broadcast_tensors(uniforms, probabilities[..., 0])
    by_row = uniforms.reshape(-1, len(edges)).T.contiguous()
    return torch.searchsorted(edges / edges[:, -1:], by_row).T.reshape(uniforms.shape)


def _mixed(law: distributions.MixtureSameFamily, parts: _Inverse, uniforms: Tensor) -> Tensor:
    chosen = _category(law.mixture_distribution.probs, uniforms[..., 0])
    offered, axis = parts.sample(uniforms[..., None, 1:]), -1 - len(law.event_shape)
    return offered.take_along_dim(chosen[(..., *[None] * -axis)], axis).squeeze(axis)
