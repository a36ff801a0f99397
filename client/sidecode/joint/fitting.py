"""From rows, a predictor and perhaps side rows, to the two halves of a quantizer."""

from dataclasses import dataclass

import numpy as np

from sidecode.joint.chooser import Chooser
from sidecode.joint.lagrangian import Entries, Lagrangian
from sidecode.joint.learning import imitate, sample_rows
from sidecode.joint.lloyd import RATE, Lloyd, Patience
from sidecode.joint.losses import Array
from sidecode.joint.objective import DISTORTION, TASK, Objective
from sidecode.joint.own_losses import Loss
from sidecode.joint.predictor import Predictor
from sidecode.joint.side import learn_head, learn_side, make_tags
from sidecode.joint.situations import Situations, foresee
from sidecode_core.errors import InputError
from sidecode_core.joint.codebook import Codebook
from sidecode_core.joint.network import Floats, Network
from sidecode_core.joint.side import Head
from sidecode_core.joint.table import CodeTable, Labels

_STAND_IN_STEPS = 3000


@dataclass(frozen=True)
class Training:
    objective: Objective
    rows: Array
    side: Array | None
    predictor: Predictor | None
    generator: np.random.Generator

    def run(
        self,
        rate_weight: float,
        max_bits: float | None,
        max_codewords: int,
        patience: Patience,
        stand_in_units: int,
    ) -> tuple[Codebook, Chooser, list[float]]:
        """Also returns the Lagrangian after each iteration."""
        objective, situations = self.objective, self._situations()
        outputs, shares = foresee(self.rows, self.predictor, situations)
        terms = {DISTORTION: objective.distortion_term(self.rows, self.rows)}
        if outputs is not None:
            terms[TASK] = objective.task_term(outputs, shares, outputs)
        weighted = {name: term for name, term in terms.items() if term.weight}
        lloyd = Lloyd(weighted, shares, max_codewords, patience, self.generator)
        descent = lloyd.descend(rate_weight) if max_bits is None else lloyd.within(max_bits)
        del lloyd  # With its copy of the rows.

        # A term of no weight has no say in the cells, but each still gets its best entry.
        idle = {name: term for name, term in terms.items() if not term.weight}
        entries = descent.entries | (Lagrangian(idle).settle(descent.labels)[0] if idle else {})
        codebook = self._codebook(descent.labels, entries, outputs)
        lengths = {} if situations else {RATE: codebook.table.lengths[:, None, None]}
        chooser = Chooser(
            objective,
            descent.rate_weight,
            descent.entries | lengths,
            0 if outputs is None else outputs.shape[-1],
            situations,
            self.predictor,
            self._stand_in(stand_in_units) if stand_in_units and TASK in weighted else None,
        )
        return codebook, chooser, descent.history

    def _situations(self) -> Situations | None:
        if self.side is None:
            return None
        if self.predictor and isinstance(self.objective.loss, Loss):
            raise InputError(
                "a server runs no code, so with side data the loss cannot be a function"
            )
        return Situations.find(self.rows, self.side, self.predictor, self.generator)

    def _codebook(self, labels: Labels, entries: Entries, outputs: Floats | None) -> Codebook:
        table = CodeTable.from_counts(np.bincount(labels))
        reconstructions, head = entries[DISTORTION][:, 0], None
        if self.side is None:
            predictions = entries[TASK][:, 0] if TASK in entries else None
            if predictions is not None and predictions.shape[1] == 1:
                predictions = predictions[:, 0]
            return Codebook(table, reconstructions, predictions)
        if self.predictor and outputs is not None:
            tags = make_tags(labels, reconstructions, outputs)
            network = learn_head(self.rows, self.side, labels, tags, self.predictor, self.generator)
            head = Head(tags, network, self.objective.costs(network.width))
        side = learn_side(self.side, labels, reconstructions, head, self.generator)
        return Codebook(table, reconstructions, side=side)

    def _stand_in(self, units: int) -> Network:
        assert self.predictor is not None
        arguments = [each for each in (self.rows, self.side) if each is not None]
        chosen = sample_rows(len(self.rows), sum(it[0].size for it in arguments), self.generator)
        arguments = [each[chosen] for each in arguments]
        inputs, outputs = np.hstack(arguments), self.predictor(*arguments)
        return imitate(self.predictor, inputs, outputs, units, _STAND_IN_STEPS, self.generator)
