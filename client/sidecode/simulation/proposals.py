"""Where candidates come from: one distribution, or several that each supply an equal run."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution

from sidecode.simulation import randomness
from sidecode.simulation.randomness import Integers, Keys
from sidecode.simulation.samplers import Sampler, as_sampler
from sidecode_core.errors import InputError

Law = Distribution | Sampler

_BATCH_NUMBERS = 1 << 17


class Proposal:
    def __init__(self, laws: Law | Sequence[Law]) -> None:
        listed = list(laws) if isinstance(laws, Sequence) else [laws]
        self.strata = [as_sampler(law) for law in listed]
        if not listed:
            raise InputError("the list of proposals is empty")
        self.distributions = [law for law in listed if isinstance(law, Distribution)]
        self.dtype, self.device = self.strata[0].dtype, self.strata[0].device
        self._width = max(stratum.uniforms for stratum in self.strata)

    def rows_at_once(self, races: int) -> int:
        return max(_BATCH_NUMBERS // (races * self._width), 1)

    def draw(self, keys: Keys, indices: Integers, candidates: int) -> tuple[Tensor, Tensor]:
        """The log times and the points of the candidates at `indices`, (rows, races)."""
        drawn = torch.from_numpy(randomness.uniforms(keys, indices, self._width))
        drawn = drawn.to(self.device, self.dtype)
        points = self.strata[0].points(drawn[..., 1:])
        if points.shape[:2] != indices.shape:
            raise InputError(
                f"the proposal made points of shape {tuple(points.shape)}"
                f" for {len(indices)} rows of {len(keys)} races"
            )
        for number, stratum in enumerate(self.strata[1:], 1):
            its = torch.from_numpy(indices >= number * candidates // len(self.strata))
            its = its.to(self.device)[(..., *[None] * (points.dim() - 2))]
            points = torch.where(its, stratum.points(drawn[..., 1:]), points)
        latest = 1 - torch.finfo(self.dtype).eps / 2
        return drawn[..., 0].clamp(max=latest).neg().log1p().neg().log(), points

    def log_prob(self, points: Tensor) -> Tensor:
        """Of the strata's even mixture, whichever of them a point came from (section 2.3)."""
        if len(self.strata) == 1:
            return self.strata[0].log_prob(points)
        parts = torch.stack([stratum.log_prob(points) for stratum in self.strata])
        return parts.logsumexp(0) - math.log(len(self.strata))
