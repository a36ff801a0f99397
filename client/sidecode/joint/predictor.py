"""A user's predictor, called in batches, with its output checked."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from sidecode.joint.losses import Array, normalised
from sidecode.joint.rows import as_numbers, check_finite, column_names
from sidecode_core.errors import InputError
from sidecode_core.joint.network import MOST_UNITS, batches

# "binary" is two probabilities, or only that of class 1.
Output = Literal["probabilities", "binary", "numbers"]

_SLACK = 0.01  # In a sum of probabilities: enough for half precision.
_HIDDEN_WIDTH = 128  # A guess at what a predictor needs for each row, to size the batches.


@dataclass(frozen=True)
class Form:
    """The form in which the predictor has been seen to take an argument."""

    shape: list[int]  # Of a row.
    columns: list[str] | None  # Of a table.
    dtype: str | None = None  # Of side rows, which a quantizer holds as float64.

    @classmethod
    def of(cls, given: Any, dtype: str | None = None) -> Self:
        return cls(
            list((getattr(given, "shape", None) or np.asarray(given).shape)[1:]),
            column_names(given),
            dtype,
        )

    def check(self, given: object) -> None:
        names, known = column_names(given), self.columns
        if names and known and names != known:
            raise InputError(f"the columns must be {known!s:.200}, as in fit, not {names!s:.200}")

    def dress(self, rows: Array) -> Any:
        rows = np.array(rows, self.dtype, order="C")  # A predictor may scale its argument in place.
        if self.columns and (pandas := sys.modules.get("pandas")):
            return pandas.DataFrame(rows, columns=self.columns)
        return rows.reshape(len(rows), *self.shape)


@dataclass(frozen=True)
class Predictor:
    function: Callable[..., Any]
    forms: tuple[Form, ...]  # Of the rows, and of the side rows if it sees them.
    gives: Output

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("the predictor must be callable, such as a model's predict_proba")

    def __call__(self, *arguments: Array) -> Array:
        """(rows, outputs)."""
        width = _HIDDEN_WIDTH + sum(each.shape[1] for each in arguments)
        parts = batches(len(arguments[0]), width)
        outputs = [self._checked([each[part] for each in arguments]) for part in parts]
        if len({each.shape[1:] for each in outputs}) > 1:
            raise InputError("the predictor's output changes its width from one batch to another")
        return np.concatenate(outputs)

    def _checked(self, arguments: list[Array]) -> Array:
        count = len(arguments[0])
        outputs = as_numbers(self._call(arguments), "predictor's outputs").astype(np.float64)
        if outputs.shape[:1] != (count,) or outputs.ndim > 2 or not outputs.size:
            raise InputError(
                f"the predictor gave shape {outputs.shape} for {count} rows, not one output a row"
            )
        flat = outputs.reshape(count, -1)
        check_finite(flat, "each batch of the predictor's outputs")
        if flat.shape[1] > MOST_UNITS:
            raise InputError(f"the predictor has {flat.shape[1]} outputs: at most {MOST_UNITS} fit")
        if self.gives == "numbers":
            return flat
        if self.gives == "binary" and flat.shape[1] == 1:
            flat = np.hstack([1 - flat, flat])
        if flat.shape[1] < 2 or (self.gives == "binary" and flat.shape[1] > 2):
            raise InputError(
                f"the predictor gave shape {outputs.shape}, and this loss needs a probability for"
                f" each of {'two' if self.gives == 'binary' else 'two or more'} classes"
            )
        if flat.min() < 0 or np.abs(flat.sum(axis=1) - 1).max() > _SLACK:
            raise InputError(
                "this loss needs probabilities that add up to 1: apply a softmax to logits, or"
                ' use loss="squared"'
            )
        return normalised(flat)

    def _call(self, arguments: list[Array]) -> Any:
        torch, function = sys.modules.get("torch"), self.function
        if torch is None or not isinstance(function, torch.nn.Module):
            dressed = list(map(Form.dress, self.forms, arguments))
            try:
                return function(*dressed)
            except Exception as fault:
                kinds = ", ".join(f"{type(each).__name__} {each.shape}" for each in dressed)
                fault.add_note(f"The predictor was given {kinds}. Only a module gets tensors.")
                raise
        module: Any = function
        like = next(module.parameters(), torch.zeros(()))
        tensors = [
            torch.tensor(np.array(rows, np.float64)).reshape(-1, *form.shape).to(like)
            for form, rows in zip(self.forms, arguments, strict=True)
        ]
        modes = {part: part.training for part in module.modules()}
        try:
            with torch.no_grad():
                return module.eval()(*tensors)
        finally:
            for part, training in modes.items():
                part.training = training
