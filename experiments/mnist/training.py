"""One trunk is trained first. Each method then trains a copy of it, with a head for each price."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from experiments.mnist.digits import SOURCE_PIXELS, Digits, warp
from experiments.mnist.guessing import Guesser
from experiments.mnist.latents import Ideal
from experiments.mnist.networks import WIDTH, Head, Trunk
from experiments.precision import Muon, enable_autocast
from experiments.study import Study

Loss = Callable[[Digits, Tensor, int, float], Tensor]  # Digits, how warped, step, done.

_IDEAL_PRICE = 3.0
_BATCH, _DECAY, _WARM_UP = 1024, 0.1, 30
_STRENGTHS = torch.linspace(0.6, 1.8, 30)  # Of each warped copy of the digits.
_LAST, _TRUE_AT_LAST = 0.15, 0.15  # Shares of the steps, and of their batches.


class Schedule(NamedTuple):
    steps: int
    rate: float


_TRUNK, _GUESSER = Schedule(6000, 6e-3), Schedule(1800, 6e-3)
_EACH = Schedule(1000, 3e-3)  # For each head. The heads of a method take turns.


class Trained[Kind: Head](NamedTuple):
    trunk: Trunk
    heads: list[Kind]


class Trainer:
    """Networks come from the cache where it has them."""

    def __init__(self, images: Tensor, study: Study) -> None:
        self.digits = Digits.of(images)
        self.seconds: dict[str, float] = {}  # That each training took, whenever it ran.
        self._images, self._study = images, study

    def method[Kind: Head](
        self, makers: Sequence[Callable[[Ideal, Tensor], Kind]]
    ) -> Trained[Kind]:
        trunk, (ideal,) = copy.deepcopy(self._ideal)
        torch.manual_seed(0)
        features = trunk.encoder(self.digits.sources)
        heads = [make(ideal, features) for make in self._study.sweep(*makers)]
        return self._train_heads(trunk, heads, Schedule(_EACH.steps * len(heads), _EACH.rate))

    def guesser(self) -> Guesser:
        torch.manual_seed(0)
        guesser = Guesser(self.digits)
        self._obtain("guesser", guesser, lambda digits, *_: guesser.loss(digits), _GUESSER)
        return guesser

    @cached_property
    def _ideal(self) -> Trained[Ideal]:
        torch.manual_seed(0)
        return self._train_heads(Trunk(self.digits), [Ideal(_IDEAL_PRICE)], _TRUNK)

    @cached_property
    def _pool(self) -> Digits:
        """The digits, then warped copies of them, stored as bfloat16."""
        torch.manual_seed(0)
        parts = [Digits.of(self._images.bfloat16())]
        for strength in _STRENGTHS.tolist():
            parts += [
                Digits.of(warp(some, strength).bfloat16()) for some in self._images.split(500)
            ]
        return Digits(*map(torch.cat, zip(*parts, strict=True)))

    def _train_heads[Kind: Head](
        self, trunk: Trunk, heads: list[Kind], schedule: Schedule
    ) -> Trained[Kind]:
        def loss(digits: Digits, strengths: Tensor, step: int, done: float) -> Tensor:
            return heads[step % len(heads)].loss(trunk, trunk(digits, strengths), done)

        name = "-".join([type(heads[0]).__name__.lower(), *(str(each.price) for each in heads)])
        self._obtain(name, nn.ModuleList([trunk, *heads]), loss, schedule)
        return Trained(trunk, heads)

    def _obtain(self, name: str, network: nn.Module, loss: Loss, schedule: Schedule) -> None:
        path = self._study.cached(f"mnist-{name}-{schedule.steps}.safetensors")
        if not path.exists():
            began = time.process_time()
            self._descend(network, loss, schedule)
            seconds = {"seconds": torch.tensor(time.process_time() - began)}
            safetensors.torch.save_file(network.state_dict() | seconds, path)
        state = safetensors.torch.load_file(path)
        self.seconds[name] = float(state.pop("seconds"))
        network.load_state_dict(state)
        network.requires_grad_(False)

    def _descend(self, network: nn.Module, loss: Loss, schedule: Schedule) -> None:
        pool, true = self._pool, len(self._images)
        strengths = torch.cat([torch.zeros(1), _STRENGTHS])
        network.requires_grad_()
        steps, batch = self._study.count(schedule.steps, 60), self._study.count(_BATCH, 64)
        optimisers = _optimisers(network)
        torch.manual_seed(0)
        for step in range(steps):
            done, at = step / steps, torch.randint(len(pool.sources), (batch,))
            if done > 1 - _LAST:  # Mild and true digits. Any sooner, they would be learnt by heart.
                at //= 2
                at[: int(_TRUE_AT_LAST * batch)] %= true
            digits = Digits(pool.sources[at].float(), pool.sides[at].float())
            with enable_autocast():
                losses = loss(digits, strengths[at // true], step, done)
            losses.mean().backward()
            rate = schedule.rate * min((step + 1) / _WARM_UP, 1, 1.4 * (1 - done))
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                optimiser.zero_grad()


def _optimisers(network: nn.Module) -> tuple[torch.optim.Optimizer, ...]:
    """Muon for large matrices with a hidden layer's or the pixels' rows, and Adam for the rest."""
    learnt = list(network.parameters())
    matrices = [each for each in learnt if each.ndim == 2 and min(each.shape) >= 64]
    hidden = {each: None for each in matrices if len(each) in (WIDTH, SOURCE_PIXELS)}
    rest = [each for each in learnt if each not in hidden]
    return (
        Muon(list(hidden), weight_decay=_DECAY, momentum=0.9),
        torch.optim.AdamW(rest, weight_decay=0, betas=(0.9, 0.98), fused=True),
    )
