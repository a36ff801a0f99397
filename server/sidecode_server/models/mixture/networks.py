"""The mixture kind's two networks. Their mixtures are (3, K, values): logits, means, log scales."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

COMPONENTS = 4  # In the default's mixtures, the last is its plateau's spike.
_SIDE_HIDDEN, _CONTEXT_HIDDEN = 64, 128
_EMBEDDING, _EMBEDDING_GAIN = 24, 4.0
_FILTER_GAIN, _LEAST_SHIFT = 0.2, 0.1
_POSITIONS_HIDDEN = 0.25  # The share of examples that teach it to do without their position.
_MOST_OUTPUT = 12.0
_OUTLYING = 12.0  # Nats.
_FARTHEST_SIDE = 30.0  # In deviations.
# Products of such numbers are four times as fast where the CPU has them, and far slower elsewhere.
CPU_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def surprisals(mixtures: Tensor, values: Tensor) -> Tensor:
    """In nats, of the unit interval about each value: `beliefs.log_masses`, with a gradient."""
    logits, means, log_scales = mixtures
    precisions, distances = torch.exp(-log_scales), (values - means).abs()
    masses = (
        torch.log(-torch.expm1(-precisions))
        + functional.logsigmoid((0.5 - distances) * precisions)
        + functional.logsigmoid((0.5 + distances) * precisions)
    )
    return torch.logsumexp(logits, 0) - torch.logsumexp(logits + masses, 0)


class SideNetwork(nn.Module):
    """A value's distribution given the side values at its place, all standardised."""

    def __init__(self, sides: int) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.zeros(sides))
        self.miss = nn.Buffer(torch.ones(()))
        self.first = nn.Linear(2 * sides, _SIDE_HIDDEN)
        self.hidden = nn.ModuleList(nn.Linear(_SIDE_HIDDEN, _SIDE_HIDDEN) for _ in range(2))
        self.last = nn.Linear(_SIDE_HIDDEN, 3 * COMPONENTS)
        with torch.no_grad():  # Components that start apart find a relation's branches.
            self.last.bias.view(3, -1)[1] = torch.linspace(-1, 1, COMPONENTS)

    def start_from(self, sides: Tensor, values: Tensor, least_miss: float) -> None:
        """A linear fit, which it then corrects in units of that fit's typical miss."""
        known = _known(sides)
        self.weights.copy_(torch.linalg.lstsq(known, values[:, None], driver="gelsd")[0][:, 0])
        self.miss.copy_((values - known @ self.weights).abs().mean().clamp(min=least_miss))

    def forward(self, sides: Tensor) -> Tensor:
        """`sides` is (values, sides), with NaN in its gaps."""
        known = _known(sides)
        hidden = functional.silu(self.first(2 * torch.cat((known, sides.isnan()), 1)))
        for layer in self.hidden:
            hidden = hidden + functional.silu(layer(hidden))
        logits, shifts, growths = _components(self.last(hidden))
        means = known @ self.weights + self.miss * shifts
        return torch.stack((logits, means, self.miss.log() + growths - 1))


class Examples(NamedTuple):
    """Along the first axis. Means and values count from the centre of the default's mixture."""

    features: Tensor  # Taps, then clues.
    positions: Tensor
    mixtures: Tensor  # The default's: (values, 3, K).
    scales: Tensor  # The typical scale of each of those.
    values: Tensor

    def pick(self, which: NDArray[np.int64]) -> "Examples":
        indices = torch.from_numpy(which).to(self.values.device)
        return Examples(*(each.index_select(0, indices) for each in self))

    def thinned(self, every: int) -> "Examples":
        return Examples(*(each[::every] for each in self))

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(each.to(device) for each in self))

    def corrected(self, corrections: Tensor) -> Tensor:
        return corrections + self.mixtures.permute(1, 2, 0)

    def surprisals(self, corrections: Tensor) -> Tensor:
        return surprisals(self.corrected(corrections), self.values)


class ContextNetwork(nn.Module):
    """Corrections to the default's mixtures, which are zero until it is trained.

    Besides a correction for each component, it makes a filter for each place, and moves the means
    by that filter of the taps. So what it learns of one size of detail holds for all.
    """

    def __init__(self, taps: int, clues: int, positions: int) -> None:
        super().__init__()
        self.taps = taps
        self.places = nn.Parameter(torch.zeros(1 + positions, _EMBEDDING))
        self.first = nn.Linear(taps + clues + _EMBEDDING, _CONTEXT_HIDDEN)
        self.hidden = nn.ModuleList(nn.Linear(_CONTEXT_HIDDEN, _CONTEXT_HIDDEN) for _ in range(2))
        self.last = nn.Linear(_CONTEXT_HIDDEN, 3 * COMPONENTS + taps)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, examples: Examples, kept: Tensor | None = None) -> Tensor:
        """`kept` scales the last hidden units, as dropout does."""
        device = self.places.device.type
        halved = device == "cpu" and CPU_HAS_BFLOAT16
        features = examples.features if halved else examples.features.float()
        with torch.autocast(device, torch.bfloat16, enabled=halved):
            hidden = self._hidden(features, examples.positions)
            outputs = self.last(hidden if kept is None else hidden * kept)
        outputs, filters = outputs.split((3 * COMPONENTS, self.taps), 1)
        logits, shifts, growths = _components(outputs.float())
        shifts = shifts + _FILTER_GAIN * (filters * features[:, : self.taps]).sum(1)
        smooth = (torch.arange(COMPONENTS, device=shifts.device) < COMPONENTS - 1)[:, None]
        shifts = shifts * (examples.scales + _LEAST_SHIFT)
        return torch.stack((logits, shifts * smooth, growths * smooth))

    def _hidden(self, features: Tensor, positions: Tensor) -> Tensor:
        places = _EMBEDDING_GAIN * self.places.index_select(0, positions)
        weights = self.first.weight.T  # In two parts, so that the features need no gradient.
        sums = torch.addmm(self.first.bias, features, weights[:-_EMBEDDING])
        hidden = functional.silu(torch.addmm(sums, places, weights[-_EMBEDDING:]))
        for layer in self.hidden:
            hidden = hidden + functional.silu(layer(hidden))
        return hidden

    def loss(self, examples: Examples, kept: Tensor | None = None) -> Tensor:
        """An outlier's cost grows only as a logarithm, as it does in binning."""
        positions = examples.positions.clone()
        positions[: int(_POSITIONS_HIDDEN * len(positions))] = 0
        costs = examples.surprisals(self(examples._replace(positions=positions), kept))
        excess = (costs - examples.scales.log1p() - _OUTLYING).relu()
        return (costs - excess + excess.log1p()).mean()


def _known(sides: Tensor) -> Tensor:
    return sides.nan_to_num().clamp(-_FARTHEST_SIDE, _FARTHEST_SIDE)


def _components(outputs: Tensor) -> Tensor:
    return outputs.T.contiguous().clamp(-_MOST_OUTPUT, _MOST_OUTPUT).view(3, COMPONENTS, -1)
