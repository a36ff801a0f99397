"""The encoder's half of a quantizer: it picks each row's modified nearest neighbour."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sidecode.joint.lagrangian import Entries, Lagrangian, count_codewords
from sidecode.joint.lloyd import RATE, rate_term
from sidecode.joint.losses import Array
from sidecode.joint.objective import DISTORTION, TASK, Objective
from sidecode.joint.predictor import Predictor
from sidecode.joint.situations import Situations, foresee
from sidecode.joint.terms import Term
from sidecode_core.errors import InputError
from sidecode_core.joint.network import Floats, Network, batches
from sidecode_core.joint.table import Labels


@dataclass(frozen=True)
class Chooser:
    objective: Objective
    rate_weight: float
    entries: Entries  # Of the rate, and of the other terms that have a weight.
    outputs: int  # The width of the predictor's output.
    situations: Situations | None
    predictor: Predictor | None
    stand_in: Network | None

    def choose(self, rows: Array) -> Labels:
        labels = [costs.argmin(axis=1) for costs in self._costs(rows)]
        return np.concatenate([np.zeros(0, np.int32), *labels], dtype=np.int32)

    def lagrangian(self, rows: Array) -> float:
        return float(sum(costs.min(axis=1).sum() for costs in self._costs(rows))) / len(rows)

    def _costs(self, rows: Array) -> Iterator[Floats]:
        """(rows, codewords), a batch at a time."""
        predictor = self._predictor() if TASK in self.entries else None
        width = count_codewords(self.entries) + rows.shape[1] + self.outputs
        for part in batches(len(rows), width) if len(rows) else ():
            outputs, shares = foresee(rows[part], predictor, self.situations)
            terms: dict[str, Term] = {RATE: rate_term(self.rate_weight, shares)}
            if DISTORTION in self.entries:
                near = self.entries[DISTORTION]
                terms[DISTORTION] = self.objective.distortion_term(rows[part], near)
            if outputs is not None:
                if outputs.shape[-1] != self.outputs:
                    raise InputError(
                        f"the predictor gives {outputs.shape[-1]} outputs a row, and the"
                        f" quantizer was fitted to {self.outputs}"
                    )
                terms[TASK] = self.objective.task_term(outputs, shares, self.entries[TASK])
            yield Lagrangian(terms).costs(self.entries)

    def _predictor(self) -> Callable[..., Array]:
        if (predictor := self.predictor or self.stand_in) is None:
            raise InputError("the quantizer has no stand-in: load it with predictor= to encode")
        return predictor
