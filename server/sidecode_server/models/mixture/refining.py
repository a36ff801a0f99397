"""The context network at work on a chunk: it corrects the default, and learns as it goes.

Its corrections are scaled by whichever *trust* would have cost least in the last steps. A trust of
zero leaves the default as it is, so a stale network soon does no harm. Likewise it is told the
positions only while that would have cost less: what held at a place may hold there no longer.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from sidecode_server.models.mixture.networks import ContextNetwork, Examples
from sidecode_server.models.mixture.training import Trainer
from sidecode_server.models.mixture.watching import Watcher, joined
from sidecode_server.polar.model import Batch
from sidecode_server.polar.taps import Floats

_TRUSTS = torch.tensor([0, 0.2, 0.4, 0.55, 0.7, 0.85, 1])
_FIRST_TRUST = 0.7
_FADING, _JUDGED = 0.6, 8192
_MOST_SURPRISAL = 25  # Binning allows for outliers.
_LEAST_LESSON, _BATCH, _EPOCHS, _RATE = 1000, 512, 3, 4e-4
_MOST_LEARNT = 1 << 19  # From a chunk of more values, it learns only a sample.
_FARTHEST_MEAN, _LOG_SCALES = 1 << 24, (-7, 17)


class Refiner:
    def __init__(self, network: ContextNetwork, watcher: Watcher, values: int) -> None:
        self._network, self._watcher = copy.deepcopy(network), watcher
        self._thinning = 1 if values <= _MOST_LEARNT else 2 * values // _MOST_LEARNT | 1
        self._device = network.places.device
        self._trainer = Trainer(self._network, decay=0)
        self._random = np.random.default_rng(0)
        self._costs = (_TRUSTS - _FIRST_TRUST).abs().repeat(2, 1)  # Without positions, and with.
        self._past: list[Examples] = []

    @torch.no_grad()
    def watch(self, batch: Batch) -> None:
        """It corrects the mixtures in place."""
        if not (examples := self._watcher.watch(batch)):
            return
        placed, trust = divmod(int(self._costs.argmin()), len(_TRUSTS))
        corrections = self._corrections(examples.to(self._device), placed).cpu()
        logits, means, log_scales = examples.corrected(_TRUSTS[trust] * corrections)
        means = (means - examples.values).clamp(-_FARTHEST_MEAN, _FARTHEST_MEAN)
        mixtures = torch.stack((logits.softmax(0), means, log_scales.clamp(*_LOG_SCALES).exp()))
        batch.mixtures[..., batch.coded] = mixtures[:, : batch.mixtures.shape[1]].numpy()

    def learn(self, values: Floats) -> None:
        new = self._watcher.lesson(values).to(self._device)
        self._judge(new.thinned(len(new.values) // _JUDGED | 1))
        new = new.thinned(self._thinning)
        self._past = [joined([*self._past, new])]
        self._train(self._past[0], len(new.values))

    def _corrections(self, examples: Examples, placed: int) -> Tensor:
        shown = examples._replace(positions=placed * examples.positions)
        corrections: Tensor = self._network(shown).nan_to_num(0, 0, 0)
        return corrections

    @torch.no_grad()
    def _judge(self, examples: Examples) -> None:
        for placed, earlier in enumerate(self._costs):
            corrections = self._corrections(examples, placed)
            costs = torch.stack([examples.surprisals(trust * corrections) for trust in _TRUSTS])
            costs = costs.nan_to_num(_MOST_SURPRISAL).clamp(max=_MOST_SURPRISAL).sum(1)
            earlier.mul_(_FADING).add_(costs.cpu())

    def _train(self, examples: Examples, fresh: int) -> None:
        """Half of each batch is from the `fresh` last examples."""
        if (count := len(examples.values)) < _LEAST_LESSON:
            return
        oldest = np.where(np.arange(_BATCH) % 2, count - fresh, 0)

        def loss() -> Tensor:
            return self._network.loss(examples.pick(self._random.integers(oldest, count)))

        self._trainer.descend(loss, _EPOCHS * fresh // _BATCH + 2, _RATE)
