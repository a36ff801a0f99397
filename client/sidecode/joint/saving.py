"""A quantizer as a model file. Code is left out, so `load` may need to be handed some."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sidecode.joint.chooser import Chooser
from sidecode.joint.lagrangian import Entries
from sidecode.joint.lloyd import RATE
from sidecode.joint.objective import DISTORTION, LOSSES, TASK, Objective
from sidecode.joint.own_losses import Loss
from sidecode.joint.predictor import Form, Predictor
from sidecode.joint.situations import Situations
from sidecode_core import dtypes
from sidecode_core.errors import InputError
from sidecode_core.joint.codebook import KIND, Codebook
from sidecode_core.joint.network import MOST_UNITS, Floats, Network, Tensors
from sidecode_core.model_file import ModelFile, malformed

_OWN, _COSTS = "own", "costs"


@dataclasses.dataclass(frozen=True)
class Fitted:
    """All that a fit leaves."""

    codebook: Codebook
    chooser: Chooser
    forms: tuple[Form, ...]  # Of the rows, and of any side rows.
    history: Floats
    settings: dict[str, Any]  # The constructor's arguments that are plain numbers.


def to_file(fitted: Fitted) -> ModelFile:
    chooser, objective = fitted.chooser, fitted.chooser.objective
    tensors: Tensors = fitted.codebook.tensors() | {"lagrangians": fitted.history}
    if chooser.situations:
        tensors |= chooser.situations.tensors()
        tensors |= {name: each for name, each in chooser.entries.items() if name != DISTORTION}
    if chooser.stand_in:
        tensors |= chooser.stand_in.tensors("stand_in")
    if isinstance(objective.loss, np.ndarray):
        tensors[_COSTS] = objective.loss
    codewords, features = fitted.codebook.reconstructions.shape
    fields = {
        "codewords": codewords,
        "features": features,
        "outputs": chooser.outputs,
        "distortion": _OWN if isinstance(objective.distortion, Loss) else objective.distortion,
        "loss": _OWN if isinstance(objective.loss, Loss) else _COSTS,
        "rate_weight": chooser.rate_weight,
        "task_weight": objective.task_weight,
        "forms": [dataclasses.asdict(form) for form in fitted.forms],
        "settings": fitted.settings,
    } | ({"loss": objective.loss} if isinstance(objective.loss, str) else {})
    return ModelFile(KIND, fields, tensors)


def from_file(
    file: ModelFile, predictor: Callable[..., Any] | None, distortion: Any, loss: Any
) -> Fitted:
    codebook, outputs = Codebook.read(file), file.whole("outputs", 0, MOST_UNITS)
    objective = _objective(file, distortion, loss)
    widths = [codebook.reconstructions.shape[1]]
    situations = stand_in = None
    if codebook.side:
        if outputs and isinstance(objective.loss, Loss):
            raise malformed("it has side data, and a function for its loss")
        widths.append(len(codebook.side.centre))
        situations = Situations.read(file, *widths)
    if "stand_in.0" in file.tensors:
        stand_in = Network.read(file, "stand_in", sum(widths), outputs)
    forms, settings = _forms(file, widths), file.fields.get("settings")
    if not isinstance(settings, dict):
        raise malformed("it has no settings")
    chooser = Chooser(
        objective,
        _weight(file, "rate_weight"),
        _entries(file, codebook, objective, outputs, situations),
        outputs,
        situations,
        None if predictor is None else Predictor(predictor, forms, objective.takes),
        stand_in,
    )
    history = file.tensor("lagrangians", None, dtype=np.float64)
    return Fitted(codebook, chooser, forms, history, settings)


def _objective(file: ModelFile, distortion: Any, loss: Any) -> Objective:
    chosen: list[Any] = []
    for role, given in ("distortion", distortion), ("loss", loss):
        named = file.fields.get(role)
        if named not in (None, _OWN, _COSTS, *LOSSES):
            raise malformed(f"its {role} is {named!r:.40}")
        if given is not None and not (named == _OWN and callable(given)):
            raise InputError(f"{role}= is only for the function that a quantizer was fitted with")
        if named == _COSTS:
            chosen.append(file.tensor(_COSTS, None, None, dtype=np.float64))
        else:
            chosen.append((given or _Missing(role)) if named == _OWN else named)
    return Objective.of(chosen[0], chosen[1], _weight(file, "task_weight"))


@dataclasses.dataclass(frozen=True)
class _Missing:
    """Decoding needs no function, so its absence is an error only when it is called."""

    role: str

    def __call__(self, *_: object) -> None:
        raise InputError(
            f"the quantizer has its own {self.role}: load it with {self.role}= to encode"
        )


def _entries(
    file: ModelFile,
    codebook: Codebook,
    objective: Objective,
    outputs: int,
    situations: Situations | None,
) -> Entries:
    size = len(codebook.reconstructions)
    entries = {DISTORTION: codebook.reconstructions[:, None]} if objective.distortion else {}
    if situations is None:
        entries[RATE], task = codebook.table.lengths[:, None, None], codebook.predictions
    else:
        entries[RATE] = file.tensor(RATE, size, len(situations.examples), 1, dtype=np.float64)
        task = file.tensors.get(TASK)
    if not objective.task_weight:
        return entries
    costs = objective.costs(outputs)
    shape = (*entries[RATE].shape[:2], outputs if costs is None else 1)
    if task is None or task.size != math.prod(shape) or not outputs:
        raise malformed("its predictions do not fit its predictor")
    if costs is not None and (
        task.dtype != np.int64 or not np.isin(task, range(len(costs.T))).all()
    ):
        raise malformed("a prediction is not one of its decisions")
    if objective.takes != "numbers" and task.min() < 0:
        raise malformed("a prediction is not a probability")
    return entries | {TASK: task.reshape(shape)}


def _forms(file: ModelFile, widths: list[int]) -> tuple[Form, ...]:
    try:
        forms = tuple(Form(**each) for each in file.fields["forms"])
        for form, width in zip(forms, widths, strict=True):
            if not dtypes.is_real(np.dtype(form.dtype)):
                raise TypeError
            np.broadcast_to(0, width).reshape(form.shape)
            np.array(form.columns or range(width), np.str_).reshape(width)
    except (KeyError, TypeError, ValueError):
        raise malformed("it does not describe its rows") from None
    return forms


def _weight(file: ModelFile, field: str) -> float:
    if not isinstance(weight := file.fields.get(field), float) or weight < 0:
        raise malformed(f"its {field} is {weight!r:.40}")
    return weight
