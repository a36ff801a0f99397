"""The joint quantizer as users see it."""

# ruff: noqa: N803 (scikit-learn names the rows X)

import dataclasses
import math
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sidecode import files
from sidecode.joint import saving
from sidecode.joint.estimator import NotFittedError, Transformer
from sidecode.joint.fitting import Training
from sidecode.joint.lloyd import Patience
from sidecode.joint.losses import Array
from sidecode.joint.objective import Objective
from sidecode.joint.own_losses import Function, Loss
from sidecode.joint.predictor import Form, Predictor
from sidecode.joint.rows import as_rows, as_side, check_finite
from sidecode.joint.saving import Fitted
from sidecode_core import model_file
from sidecode_core.errors import InputError
from sidecode_core.joint import message as messages
from sidecode_core.joint.codebook import MOST_CODEWORDS, Codebook
from sidecode_core.joint.network import MOST_UNITS, Floats
from sidecode_core.joint.table import Labels

_HEAVIEST = 1e100  # Times the largest squared error, it is far from overflowing.
# Each number that the constructor takes: its type, and its range.
_SETTINGS: dict[str, tuple[type, float, float]] = {
    "rate_weight": (float, 0, _HEAVIEST),
    "task_weight": (float, 0, _HEAVIEST),
    "max_bits": (float, 0, math.inf),
    "min_gain": (float, 0, math.inf),
    "max_codewords": (int, 1, MOST_CODEWORDS),
    "stand_in": (int, 0, MOST_UNITS),
    "max_iter": (int, 1, math.inf),
    "tol": (float, 0, math.inf),
}


class JointQuantizer(Transformer):
    """Minimises the mean of distortion + `task_weight` × loss + `rate_weight` × bits.

    docs/joint.md explains each parameter.
    """

    def __init__(
        self,
        rate_weight: float = 0.0,
        task_weight: float = 0.0,
        *,
        loss: str | ArrayLike | Loss | Function = "kl",
        distortion: str | Loss | Function | None = "squared",
        max_codewords: int = 256,
        max_bits: float | None = None,
        min_gain: float = 0.0,
        stand_in: int = 64,
        max_iter: int = 300,
        tol: float = 1e-5,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.rate_weight = rate_weight
        self.task_weight = task_weight
        self.loss = loss
        self.distortion = distortion
        self.max_codewords = max_codewords
        self.max_bits = max_bits
        self.min_gain = min_gain
        self.stand_in = stand_in
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        predictor: Callable[..., Any] | None = None,
        side: ArrayLike | None = None,
    ) -> Self:
        """`predictor(rows)`, or with `side`, `predictor(rows, side_rows)`. `y` is not used."""
        settings = self._settings()
        objective = Objective.of(self.distortion, self.loss, self.task_weight)
        rows, side_rows, forms = as_rows(X), None, [Form.of(X)]
        if not len(rows):
            raise InputError("there are no rows to fit")
        if side is not None:
            side_rows = as_side(side)
            if len(side_rows) != len(rows) or not side_rows.size:
                raise InputError(
                    f"side data of shape {np.shape(side)} cannot go with {len(rows):,} rows"
                )
            check_finite(side_rows, "the side rows for fitting")
            forms.append(Form.of(side, side_rows.dtype.name))
        if predictor is None and self.task_weight:
            raise InputError("a task_weight above 0 needs fit(X, predictor=...)")
        checked = None if predictor is None else Predictor(predictor, tuple(forms), objective.takes)
        generator = np.random.default_rng(self.random_state)
        codebook, chooser, history = Training(objective, rows, side_rows, checked, generator).run(
            settings["rate_weight"],
            self.max_bits,
            self.max_codewords,
            Patience(self.max_iter, self.tol),
            self.stand_in,
        )
        self._fitted = Fitted(codebook, chooser, tuple(forms), np.array(history), settings)
        return self

    def encode(self, X: ArrayLike) -> bytes:
        return messages.pack(self.codebook_, self.indices(X))

    def decode(self, message: bytes, side: ArrayLike | None = None) -> tuple[Floats, Array | None]:
        """The reconstructions, and the predictions if it was fitted with a predictor."""
        if not isinstance(message, bytes | bytearray | memoryview):
            raise InputError(f"a message is bytes, not {type(message).__name__}")
        labels = messages.unpack(self.codebook_, bytes(message))
        return self.reconstructions_[labels], self._predict(labels, side)

    def indices(self, X: ArrayLike) -> Labels:
        """The number of each row's codeword."""
        return self._state.chooser.choose(self._rows(X))

    def transform(self, X: ArrayLike) -> Floats:
        """The reconstructions that `decode` would give."""
        return self.reconstructions_[self.indices(X)]

    def fit_transform(self, X: ArrayLike, y: object = None, **keywords: Any) -> Floats:
        return self.fit(X, y, **keywords).transform(X)

    def predict(self, X: ArrayLike, side: ArrayLike | None = None) -> Array:
        """The predictions that `decode` would give. With no predictor, as k-means: `indices`."""
        labels = self.indices(X)
        return labels if (predictions := self._predict(labels, side)) is None else predictions

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the Lagrangian on these rows."""
        if not len(rows := self._rows(X)):
            raise InputError("there are no rows to score")
        return -self._state.chooser.lagrangian(rows)

    def to_bytes(self) -> bytes:
        """The safetensors file that `save` writes."""
        settings = self._state.settings | {"min_gain": self._settings()["min_gain"]}
        return saving.to_file(dataclasses.replace(self._state, settings=settings)).pack()

    def save(self, path: str | os.PathLike[str]) -> None:
        with files.replacing(Path(path)) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str] | bytes,
        *,
        predictor: Callable[..., Any] | None = None,
        distortion: Loss | Function | None = None,
        loss: Loss | Function | None = None,
    ) -> Self:
        """From a path or from bytes. Without `predictor`, it encodes with its stand-in."""
        data = source if isinstance(source, bytes) else model_file.read(source)
        fitted = saving.from_file(model_file.ModelFile.unpack(data), predictor, distortion, loss)
        objective = fitted.chooser.objective
        quantizer = cls(loss=objective.loss, distortion=objective.distortion)
        quantizer.set_params(**fitted.settings)._fitted = fitted
        return quantizer

    @property
    def codebook_(self) -> Codebook:
        return self._state.codebook

    @property
    def reconstructions_(self) -> Floats:
        return self.codebook_.reconstructions

    @property
    def predictions_(self) -> Array | None:
        return self.codebook_.predictions

    @property
    def lengths_(self) -> Floats:
        return self.codebook_.table.lengths

    @property
    def rate_weight_(self) -> float:
        return self._state.chooser.rate_weight

    @property
    def lagrangians_(self) -> Floats:
        return self._state.history

    @property
    def n_iter_(self) -> int:
        return len(self.lagrangians_)

    @property
    def n_features_in_(self) -> int:
        return int(self.reconstructions_.shape[1])

    @property
    def feature_names_in_(self) -> Array:
        if not (names := self._state.forms[0].columns):
            raise AttributeError("the quantizer was fitted to columns without names")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("the quantizer is not fitted: call fit, or JointQuantizer.load")
        return self._fitted

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, (kind, least, most) in _SETTINGS.items():
            if (value := getattr(self, name)) is None and name == "max_bits":
                continue
            allowed = numbers.Integral if kind is int else numbers.Real
            if not isinstance(value, allowed) or not least <= kind(value) <= min(most, 1e300):
                span = f"from {least} " + ("up" if most == math.inf else f"to {most}")
                raise InputError(
                    f"{name} must be a finite {kind.__name__} {span}, not {value!r:.40}"
                )
            settings[name] = kind(value)
        if self.max_bits is not None and self.rate_weight:
            raise InputError("max_bits stands in for rate_weight: give only one of them")
        seed = self.random_state
        return settings | {
            "random_state": int(seed) if isinstance(seed, int | np.integer) else None
        }

    def _rows(self, X: ArrayLike) -> Array:
        rows = as_rows(X, self.n_features_in_)
        self._state.forms[0].check(X)
        return rows

    def _predict(self, labels: Labels, side: ArrayLike | None) -> Array | None:
        for form in self._state.forms[1:]:
            form.check(side)
        return self.codebook_.predict(labels, None if side is None else as_side(side))
