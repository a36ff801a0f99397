"""From a user's choice of distortion and loss to the terms of the Lagrangian."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sidecode.joint import losses
from sidecode.joint.losses import Array, LinearLoss
from sidecode.joint.own_losses import Divergence, Loss
from sidecode.joint.predictor import Output
from sidecode.joint.rows import as_numbers
from sidecode.joint.terms import LinearTerm, OwnTerm, Term
from sidecode_core.errors import InputError
from sidecode_core.joint.network import Floats

DISTORTION, TASK = "distortion", "task"
LOSSES: dict[str, Output] = {
    "kl": "probabilities",
    "hellinger": "probabilities",
    "zero_one": "probabilities",
    "absolute": "binary",
    "squared": "numbers",
}


@dataclass(frozen=True)
class Objective:
    distortion: str | Loss | None
    loss: str | Loss | Floats  # An array holds the cost of each decision, (classes, decisions).
    task_weight: float

    @classmethod
    def of(cls, distortion: Any, loss: Any, task_weight: float) -> Self:
        if callable(distortion):
            distortion = _own(distortion)
        elif distortion is not None and not (
            isinstance(distortion, str) and distortion == "squared"
        ):
            raise InputError(f'distortion is "squared", a function or None, not {distortion!r:.40}')
        if distortion is None and not task_weight:
            raise InputError("with no distortion and a task_weight of 0, there is nothing to keep")
        if callable(loss):
            loss = _own(loss)
        elif not isinstance(loss, str):
            loss = as_numbers(loss, "costs of the loss").astype(np.float64)
            if loss.ndim != 2 or not loss.size or not np.isfinite(loss).all():
                raise InputError("a loss as an array must be finite, of shape (classes, decisions)")
        elif loss not in LOSSES:
            raise InputError(f"no loss is named {loss!r:.40}: use one of {', '.join(LOSSES)}")
        return cls(distortion, loss, float(task_weight))

    @property
    def takes(self) -> Output:
        """What the predictor must give."""
        if isinstance(self.loss, Loss):
            return "probabilities" if isinstance(self.loss.function, Divergence) else "numbers"
        return LOSSES[self.loss] if isinstance(self.loss, str) else "probabilities"

    def costs(self, classes: int) -> Floats | None:
        """(classes, decisions), if a prediction is a decision."""
        if isinstance(self.loss, np.ndarray):
            if len(self.loss) != classes:
                raise InputError(f"the loss has {len(self.loss)} classes, the predictor {classes}")
            return self.loss
        # Absolute loss is linear in a prediction from 0 to 1, so the best is always 0 or 1.
        return 1 - np.eye(classes) if self.loss in ("zero_one", "absolute") else None

    def distortion_term(self, rows: Array, near: Array) -> Term:
        """With no distortion, a squared error of no weight. `near` holds typical rows."""
        values, shares = rows[:, None], np.broadcast_to(1.0, (len(rows), 1))
        if isinstance(self.distortion, Loss):
            return OwnTerm(1.0, values, shares, self.distortion)
        return LinearTerm(
            float(self.distortion is not None), values, shares, losses.Squared.near(near)
        )

    def task_term(self, outputs: Array, shares: Array, near: Array) -> Term:
        if isinstance(self.loss, Loss):
            return OwnTerm(self.task_weight, outputs, shares, self.loss)
        loss: LinearLoss
        if (costs := self.costs(outputs.shape[-1])) is not None:
            loss = losses.Decision(costs)
        elif self.loss == "squared":
            loss = losses.Squared.near(near)
        else:
            loss = losses.KullbackLeibler() if self.loss == "kl" else losses.Hellinger()
        return LinearTerm(self.task_weight, outputs, shares, loss)


def _own(function: Any) -> Loss:
    return function if isinstance(function, Loss) else Loss(function)
