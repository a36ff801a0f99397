"""Learning one variable from past values: its side network, front ends and context networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sidecode_core import dtypes
from sidecode_core.device import Device
from sidecode_core.target import Promise, Target
from sidecode_server.models.layers import torch_device
from sidecode_server.models.mixture.auditions import Auditions
from sidecode_server.models.mixture.guises import PLAIN, Guise
from sidecode_server.models.mixture.history import Excerpt, History
from sidecode_server.models.mixture.model import Rung, Variable, bound_of
from sidecode_server.models.mixture.networks import (
    ContextNetwork,
    Examples,
    SideNetwork,
    surprisals,
)
from sidecode_server.models.mixture.rehearsal import Rehearsal, Send
from sidecode_server.models.mixture.training import Trainer
from sidecode_server.models.mixture.watching import joined, widths
from sidecode_server.polar.advice import Forecast

_SIDE_STEPS, _SIDE_BATCH, _SIDE_RATE, _SIDE_DECAY = 1000, 512, 1e-2, 0.1
_SIDE_SAMPLES = 1 << 18
_FINEST_CELL = 1e-4  # Of the source's deviation.
_AUDITION_VALUES, _REHEARSAL_VALUES = 1 << 18, 1 << 17
_EXAMPLES, _MOST_REPEATS = 1_500_000, 30  # In all, and of one value.
_MOST_BREADTH = 3
_JITTER = 1.15  # Of a rehearsal's bound, so that each rounds the values anew.
_DISGUISED = 0.6  # The share of rehearsals.
_BATCH, _RATE = 2048, 8e-3
# So few values are soon learnt by heart. With more, it trains for longer and is held back less.
_FEW_VALUES, _EPOCHS, _DECAY, _DROPOUT = 30_000, 2.0, 1.0, 0.25
_LEAST_SCARCITY = 0.1


def fit_variable(
    history: History,
    unseen: Excerpt,
    targets: Sequence[Target],
    send: Send,
    device: Device,
    effort: float,
    advance: Callable[[float], None],
) -> Variable:
    """`effort` scales the work, and `advance` is told shares of it that add up to about one.

    The `unseen` values teach nothing: they show what the networks are worth.
    """
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return _Fitter(history, send, torch_device(device), effort, advance).fit(targets, unseen)


@dataclass
class _Fitter:
    history: History
    send: Send
    device: torch.device
    effort: float
    advance: Callable[[float], None]

    def fit(self, targets: Sequence[Target], unseen: Excerpt) -> Variable:
        variable = Variable(self.history.frame, self._side_network(min(map(bound_of, targets))))
        # Only the race can add noise, and it has no use for the rest.
        binned = sorted((it for it in targets if it.promise is not Promise.NOISE), key=bound_of)
        latest = self.history.latest(_AUDITION_VALUES)
        contests = [Auditions(variable, latest, target, self.send) for target in binned]
        for contest in contests:
            contest.hold(settles_blending=contest is contests[0])
            self.advance(0.05 / len(contests))
        ways = [(it.target, finalist.way) for it in contests for finalist in it.finalists]
        networks = {}  # Rehearsals must go without them.
        for wavelet in sorted({way.wavelet for _, way in ways}):
            own = [(target, way) for target, way in ways if way.wavelet == wavelet]
            work = len(own) / len(ways)
            if examples := self._examples(variable, own, len(binned), 0.25 * work):
                networks[wavelet] = self._context_network(examples, wavelet, 0.65 * work)
            del examples  # The next front end needs their memory.
        variable.contexts = networks
        variable.rungs = [
            Rung(bound_of(it.target), it.winner(unseen)) for it in contests if it.finalists
        ]
        return variable

    @property
    def _breadth(self) -> float:
        """The effort that goes into more examples, which take memory. The rest goes into epochs."""
        return min(self.effort, _MOST_BREADTH)

    def _side_network(self, bound: float) -> SideNetwork:
        rows, values = self.history.pairs(_SIDE_SAMPLES)
        cell = max(2 * bound / float(self.history.frame.moments[0, 1]), _FINEST_CELL)
        network = SideNetwork(rows.shape[1])
        network.start_from(rows, values, least_miss=cell / 4)
        network, rows, values = (
            network.to(self.device),
            rows.to(self.device),
            values.to(self.device),
        )

        def loss() -> Tensor:
            picks = torch.randint(len(values), (_SIDE_BATCH,))
            logits, means, log_scales = network(rows[picks])
            in_cells = torch.stack((logits, means / cell, log_scales - math.log(cell)))
            return surprisals(in_cells, values[picks] / cell).mean()

        Trainer(network, _SIDE_DECAY).descend(
            loss, math.ceil(_SIDE_STEPS * self.effort**0.5), _SIDE_RATE
        )
        self.advance(0.05)
        return network

    def _examples(
        self, variable: Variable, ways: list[tuple[Target, Forecast]], targets: int, work: float
    ) -> Examples | None:
        lessons = []
        for target, way in ways:
            lessons += self._rehearse(variable, target, way, targets, work / len(ways))
        return joined(lessons).to(self.device) if lessons else None

    def _rehearse(
        self, variable: Variable, target: Target, way: Forecast, targets: int, work: float
    ) -> list[Examples]:
        """Each rehearsal starts at another record, so each value comes in several passes."""
        past, random = self.history.source, self.history.random
        wanted = self._breadth * min(_EXAMPLES, _MOST_REPEATS * past.size) / targets
        floats = dtypes.is_float(past.dtype)
        # Other guises would mislead the side network, or take exact floats off their grid.
        only_mirrors = variable.blends or (floats and not target.figure)
        examples, covered, disguised = [], 0, 0
        while covered < wanted:
            disguises = disguised < _DISGUISED * covered
            guise = Guise.draw(variable.frame, random, only_mirrors) if disguises else PLAIN
            jitter = _JITTER ** random.uniform(-1, 1) if floats else 1
            source, sides = self.history.excerpt(_REHEARSAL_VALUES, guise)
            rehearsal = Rehearsal(variable, way, records=True, guise=guise)
            self.send(source, sides, Target(target.promise, target.figure * jitter), rehearsal)
            examples += rehearsal.examples
            self.advance(work * min(source.size, wanted - covered) / wanted)
            covered, disguised = covered + source.size, disguised + disguises * source.size
        return examples

    def _context_network(self, examples: Examples, wavelet: bool, work: float) -> ContextNetwork:
        frame, random, count = self.history.frame, self.history.random, len(examples.values)
        network = ContextNetwork(*widths(frame, wavelet), frame.positions).to(self.device)
        scarcity = min(max(_FEW_VALUES / self.history.source.size, _LEAST_SCARCITY), 1)
        epochs = _EPOCHS / math.sqrt(scarcity) * (self.effort / self._breadth)
        steps = math.ceil(epochs * count / _BATCH)
        # Drawing each step's dropout anew would take as long as the step.
        ones = examples.features.new_ones(8 * _BATCH, network.last.in_features)
        masks = torch.dropout(ones, _DROPOUT * scarcity, train=True)

        def loss() -> Tensor:
            self.advance(work / steps)
            kept = masks[int(random.integers(len(masks) - _BATCH)) :][:_BATCH]
            return network.loss(examples.pick(random.integers(count, size=_BATCH)), kept)

        Trainer(network, _DECAY * scarcity).descend(loss, steps, _RATE)
        return network
