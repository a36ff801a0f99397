"""Learning a decoder model from past pairs, and measuring it on a part that is held back."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode import files, ranges, targets
from sidecode.arrays import as_dataset
from sidecode.formats.choice import Choice
from sidecode.trials import side_datasets, trial
from sidecode_core import chunks
from sidecode_core.dataset import Array, Dataset
from sidecode_core.dataset.physical import physical_arrays
from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.extras import needing
from sidecode_core.target import Promise, Target

BOUNDS = ("1%", "0.3%", "0.1%")  # What a model is fitted for when it is given no target.
_HELD_BACK_SHARE, _MOST_HELD_BACK = 8, 1 << 18
_MOST_VALUES = 1 << 24  # Of a variable. Only the latest are read.
_MOST_EFFORT = 16
_RATIO_CANDIDATES, _MOST_RATIO_ROWS = 1 << 14, 500
_MEASURING = 0.1  # Of the work.

Values = NDArray[Any]


class Comparison(NamedTuple):
    """The uplink bytes of the held-back values, really sent, without the model and with it."""

    target: str
    values: int
    default_bytes: int
    model_bytes: int


@dataclass(frozen=True)
class Fit:
    model: bytes  # The file. `trial` and `Admin.put_model` take it as it is.
    comparisons: list[Comparison]

    @property
    def saving(self) -> float:
        """The share of the default's bytes, in the geometric mean over the targets."""
        ratios = [each.model_bytes / each.default_bytes for each in self.comparisons]
        return 1 - math.pow(math.prod(ratios), 1 / len(ratios))

    def save(self, path: str | os.PathLike[str]) -> None:
        with files.replacing(Path(path)) as file:
            file.write(self.model)


class _Pair(NamedTuple):
    source: Values
    sides: list[Values]

    def split(self, axis: int, most_held: int) -> tuple["_Pair", "_Pair"]:
        """The part to learn from, and the last records."""
        length = self.source.shape[axis]
        cut = length - max(min(length // _HELD_BACK_SHARE, most_held), 1)
        (past, *sides), (held, *theirs) = zip(
            *(np.split(each, [cut], axis) for each in (self.source, *self.sides)), strict=True
        )
        return _Pair(past, sides), _Pair(held, theirs)

    def send(self, target: Target, **keywords: Any) -> int:
        keywords[target.promise] = target.figure or True
        return trial(self.source, self.sides, seed=0, **keywords)[1].uplink_bytes


def fit(
    source: Any,
    side: Any,
    *,
    kind: Literal["mixture", "ratio"] = "mixture",
    max_error: targets.Figures | None = None,
    rmse: targets.Figures | None = None,
    noise: targets.Figures | None = None,
    lossless: bool = False,
    lossy_integers: bool = False,
    columns: Sequence[str] | None = None,
    fill: float | None = None,
    effort: float = 1.0,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Fit:
    """A model of `source` given `side` (an array, or a list of them). `effort` scales the work."""
    if kind not in _KINDS:
        raise InputError(f"kind must be {' or '.join(_KINDS)}, not {kind!r}")
    if not isinstance(effort, int | float) or not 0 < effort <= _MOST_EFFORT:
        raise InputError(f"effort must be over 0 and at most {_MOST_EFFORT}, not {effort!r}")
    dataset, sides = as_dataset(source, columns), side_datasets(side)
    if not sides or not all(math.prod(array.shape) > 1 for array in dataset.arrays):
        raise InputError("fitting needs an array of past values, and side data")
    given = zip(
        (Promise.MAX_ERROR, Promise.RMSE, Promise.NOISE, Promise.LOSSLESS),
        (max_error, rmse, noise, lossless or None),
        strict=True,
    )
    asked = {promise: figure for promise, figure in given if figure is not None}
    column_names = Choice.of(columns, growing=False).columns
    options_by_label = {
        _label(each): targets.TargetOptions.parse(each, column_names, lossy_integers)
        for each in ([asked] if asked else [{Promise.MAX_ERROR: bound} for bound in BOUNDS])
    }
    dataset = targets.carry_measurements(dataset, next(iter(options_by_label.values())))
    fills = ranges.find_fills(dataset, fill)
    ladder = {
        label: targets.assign_targets(dataset, fills, options).targets
        for label, options in options_by_label.items()
    }
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done += share
        if progress:
            progress(min(done, 1), 1)

    main_fills = [next(reversed(it.declared.fills), None) for it in fills]
    job = _Job(dataset, sides, ladder, main_fills, effort, device, advance)
    with needing("torch"):
        return _KINDS[kind](job)


class _Job(NamedTuple):
    dataset: Dataset
    sides: list[Dataset]
    ladder: dict[str, list[Target]]  # Under each label, a target for each variable.
    fills: list[float | None]
    effort: float
    device: str | None
    advance: Callable[[float], None]


def _mixture(job: _Job) -> Fit:
    from sidecode_server.matching import match
    from sidecode_server.models.mixture import files as mixture_files
    from sidecode_server.models.mixture.auditions import FIXED_BYTES
    from sidecode_server.models.mixture.fitting import fit_variable
    from sidecode_server.models.mixture.frame import record_axis
    from sidecode_server.models.mixture.history import History
    from sidecode_server.models.mixture.model import MixtureModel

    arrays, labels = job.dataset.arrays, job.dataset.labels
    matches = [
        [view for side in job.sides for view in match(array.shape, labels, at, side)]
        for at, array in enumerate(arrays)
    ]
    if labels and (
        alone := [name for name, it in zip(labels.names, matches, strict=True) if not it]
    ):
        raise InputError(f"no side data matches {', '.join(map(repr, alone))}")
    if not all(matches):
        raise InputError("no side data matches the source")

    variables, counts = [], np.zeros((len(job.ladder), 3), int)
    for at, (array, fill) in enumerate(zip(arrays, job.fills, strict=True)):
        axis = record_axis(array.shape)
        record = math.prod(array.shape) // array.shape[axis]
        pair = _latest([array, *matches[at]], axis, max(_MOST_VALUES // record, 2))
        past, held = pair.split(axis, _MOST_HELD_BACK // record)
        own = [each[at] for each in job.ladder.values()]
        variable = fit_variable(
            History(*past, fill),
            held,
            own,
            partial(_rehearse, fill),
            Device.named(job.device or Device.AUTO),
            job.effort,
            lambda share: job.advance(share * (1 - _MEASURING) / len(arrays)),
        )
        variables.append(variable)
        for row, target in zip(counts, own, strict=True):
            send = partial(held.send, target, fill=fill)
            default, modelled = send(), send(model=MixtureModel([variable]))
            # Binning may lose a little on a small part, and still pay on a whole array.
            if modelled > default + FIXED_BYTES and variable.forget_plan(target):
                modelled = send(model=MixtureModel([variable]))
            row += held.source.size, default, modelled
            job.advance(_MEASURING / len(arrays) / len(own))
    rows = zip(job.ladder, counts.tolist(), strict=True)
    comparisons = [Comparison(label, *row) for label, row in rows]
    return Fit(mixture_files.pack(MixtureModel(variables)), comparisons)


def _rehearse(
    fill: float | None, source: Values, sides: list[Values], target: Target, model: object
) -> int:
    return _Pair(source, sides).send(target, model=model, fill=fill, codec="polar", device="cpu")


def _ratio(job: _Job) -> Fit:
    """The default cannot use side data of another shape, so it is then measured without."""
    from sidecode_server.models.row_fitting import STEPS, fit_ratio

    (label, (target, *others)), *_ = job.ladder.items()
    if others or target.promise not in (Promise.NOISE, Promise.RMSE):
        raise InputError("a ratio is fitted on one array, for a target of noise or rmse")
    arrays = [
        *job.dataset.arrays,
        *(array for side in job.sides for array in physical_arrays(side)),
    ]
    if len({array.shape[:1] for array in arrays}) > 1:
        raise InputError(f"rows pair by the first axis, unlike {[it.shape for it in arrays]}")
    record = sum(math.prod(array.shape[1:]) for array in arrays)
    past, held = _latest(arrays, 0, 4 * _MOST_VALUES // record + 2).split(0, _MOST_RATIO_ROWS)
    steps, fill = math.ceil(STEPS * job.effort), job.fills[0]
    source = past.source if fill is None else np.where(past.source == fill, np.nan, past.source)
    model = fit_ratio(
        source, past.sides, target.figure, steps=steps, advance=lambda it: job.advance(it / steps)
    ).pack()
    alike = _Pair(held.source, [it for it in held.sides if it.shape == held.source.shape])
    race: dict[str, Any] = {"codec": "race", "fill": fill, "device": job.device}
    try:
        modelled = held.send(target, model=model, candidates=_RATIO_CANDIDATES, **race)
    except InputError:  # The noise is too fine for so few. Cells take any, and keep the work.
        modelled = held.send(target, model=model, **race)
    return Fit(model, [Comparison(label, held.source.size, alike.send(target, **race), modelled)])


_KINDS = {"mixture": _mixture, "ratio": _ratio}


def _latest(arrays: Sequence[Array], axis: int, records: int) -> _Pair:
    def read(array: Array) -> Values:
        box = list(chunks.whole(array.shape))
        box[axis] = slice(max(array.shape[axis] - records, 0), array.shape[axis])
        return np.ascontiguousarray(values := array[tuple(box)], values.dtype.newbyteorder("="))

    source, *sides = map(read, arrays)
    return _Pair(source, sides)


def _label(given: Mapping[Promise, Any]) -> str:
    return ", ".join(it if figure is True else f"{it} {figure}" for it, figure in given.items())
