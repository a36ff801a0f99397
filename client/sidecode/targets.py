"""From the target that a caller gives to one for each variable, in its stored unit."""

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sidecode import ranges
from sidecode.formats.layout import set_carried
from sidecode.ranges import Fills
from sidecode.report import VariableBound
from sidecode.roles import Role
from sidecode.roles.classification import Classifier, Scope
from sidecode.roles.metadata import is_numeric
from sidecode.roles.summaries import remove_summaries
from sidecode.roles.text import holds_measurements
from sidecode_core import dtypes
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.errors import InputError
from sidecode_core.target import Promise, Target

Figure = float | str  # A number, or a share of the range such as "0.1%".
# By variable. The key None has the blanket figure; without it, those left out are lossless.
Figures = Figure | Mapping[str, Figure] | Mapping[str | None, Figure]

_UNPACKING_MARGIN = 1 - 1e-6  # For the rounding in a reader's `stored * scale + offset`.
_LOSSLESS = Target(Promise.LOSSLESS)


class TargetOptions(NamedTuple):
    """A caller's one target, and the options that say which variables it applies to."""

    promise: Promise
    blanket_figure: Any  # None if there is none.
    named_figures: Mapping[str, Any]
    scope: Scope

    @classmethod
    def parse(
        cls,
        figures_by_promise: Mapping[Promise, Any],
        columns: Collection[str] = (),
        lossy_integers: bool = False,
        previous_variables: Sequence[VariableBound] = (),
    ) -> "TargetOptions":
        """`figures_by_promise` has None or False for each promise that the caller did not give."""
        chosen = [
            (promise, figures)
            for promise, figures in figures_by_promise.items()
            if figures is not None and figures is not False
        ]
        if len(chosen) != 1:
            raise InputError("give exactly one target: max_error, rmse, noise or lossless")
        ((promise, figures),) = chosen
        by_key = dict(figures) if isinstance(figures, Mapping) else {None: figures}
        blanket_figure = by_key.pop(None, None)
        named_figures = {str(name): figure for name, figure in by_key.items()}
        scope = Scope(
            columns=frozenset(columns),
            bounded_names=named_figures.keys(),
            lossy_integers=lossy_integers,
            is_noise=promise is Promise.NOISE,
            previous_roles={variable.name: variable.role for variable in previous_variables},
        )
        return cls(promise, blanket_figure, named_figures, scope)

    def is_named_exact(self, name: str) -> bool:
        """Return whether the caller gave NAME=0."""
        figure = self.named_figures.get(name)
        return isinstance(figure, Real) and not isinstance(figure, bool) and float(figure) == 0

    @property
    def has_figures(self) -> bool:
        return self.promise not in (Promise.LOSSLESS, Promise.JOINT)


class Assignment(NamedTuple):
    targets: list[Target]  # For each of `Dataset.arrays`.
    variables: tuple[VariableBound, ...]  # For each variable, labels included.
    lossy_integers_saving: int  # An estimate, in bytes.


def carry_measurements(dataset: Dataset, options: TargetOptions) -> Dataset:
    """Return `dataset` with the labels that `options` make measurements among its arrays."""
    if dataset.labels is None or not options.has_figures:
        return dataset
    # `assign_targets` refuses what is ambiguous, since it also knows a feed's previous roles.
    classifier = Classifier(dataset, options.scope, strict=False)
    measured_names = {
        variable.name
        for variable, array in classifier.contents
        if (variable.values is not None or options.scope.is_noise)
        and not options.is_named_exact(variable.name)
        and classifier.classify(variable, array) is Role.MEASUREMENT
    }
    labels = dataset.labels
    if options.scope.is_noise:
        labels = remove_summaries(labels, measured_names)
    return set_carried(Dataset(dataset.arrays, labels), measured_names.union(labels.names))


def assign_targets(dataset: Dataset, fills: Sequence[Fills], options: TargetOptions) -> Assignment:
    """Return the target of each variable. `fills` has an entry for each of `dataset.arrays`."""
    classifier = Classifier(dataset, options.scope)
    _check_named_figures(dataset, options, classifier.structural_names)
    remaining_fills = iter(fills)
    targets, bounds, saved_bits = [], [], 0.0
    for variable, array in classifier.contents:
        role, target, bound = classifier.evidence[variable.name].role, _LOSSLESS, 0.0
        if options.has_figures:
            role = classifier.classify(variable, array)
        if variable.values is None:
            variable_fills = next(remaining_fills)
            if options.promise is Promise.JOINT:
                target = Target(Promise.JOINT, 1.0)
            elif options.has_figures and role is Role.MEASUREMENT:
                target, bound = _make_target(options, variable, array, variable_fills)
            elif role is Role.INTEGER and options.blanket_figure is not None:
                saved_bits += _estimate_saved_bits(options, array, variable_fills)
            targets.append(target)
        if options.promise is Promise.NOISE and not options.is_named_exact(variable.name):
            _check_noise(variable, array, role, target)
        units = variable.attrs.get("units")
        units = units if isinstance(units, str) else ""
        bounds.append(VariableBound(variable.name, target.promise.value, bound, units, role))
    if options.has_figures and options.blanket_figure is not None:
        _parse_figure(options.promise, options.blanket_figure)  # It may have applied to nothing.
    if options.promise is Promise.NOISE and all(target == _LOSSLESS for target in targets):
        raise InputError(
            "noise applies to no variable, since all are times, coordinates, indices or flags:"
            " name one with NAME=S"
        )
    return Assignment(targets, tuple(bounds), round(saved_bits / 8))


def _check_named_figures(
    dataset: Dataset, options: TargetOptions, structural_names: Collection[str]
) -> None:
    names = dataset.labels.names if dataset.labels else []
    variables = dataset.labels.variables if dataset.labels else []
    exact_names = filter(options.is_named_exact, (variable.name for variable in variables))
    if unknown_names := options.named_figures.keys() - {*names, *exact_names}:
        name = min(unknown_names)
        if dataset.labels and name in structural_names:
            raise InputError(
                f"{options.promise} names {name!r}, which is a coordinate or is not numeric,"
                " and is always exact"
            )
        known = f"those are {', '.join(map(repr, names))}" if names else "this is a plain array"
        raise InputError(
            f"{options.promise} names {name!r}, which is no variable being sent: {known}"
        )


def _check_noise(variable: Variable, array: Array, role: Role, target: Target) -> None:
    """Refuse a measurement that would leave the sender without noise."""
    name = variable.name
    alternatives = (
        f"keep it exact with --noise '{name}=0', or leave it out with --column (columns=)"
    )
    if role is not Role.MEASUREMENT:
        if not is_numeric(array) and holds_measurements(variable, array):
            raise InputError(
                f"noise needs floats, but {name!r} holds numbers as text, decimals or another type:"
                f" convert it, {alternatives}"
            )
        return
    if not dtypes.is_float(array.dtype):
        raise InputError(
            f"noise needs an array of floats, not {array.dtype}: convert {name!r}, {alternatives}"
        )
    if target == _LOSSLESS:
        raise InputError(
            f"noise has no deviation for the measurement {name!r}, which would go exactly:"
            f" give it one, {alternatives}"
        )


def _make_target(
    options: TargetOptions, variable: Variable, array: Array, fills: Fills
) -> tuple[Target, float]:
    """Return a measurement's target in its stored unit, and the figure in physical units."""
    promise, scale = options.promise, abs(variable.scale)
    figure = options.named_figures.get(variable.name, options.blanket_figure)
    if figure is None or options.is_named_exact(variable.name):
        return _LOSSLESS, 0.0
    number, is_relative = _parse_figure(promise, figure)
    if is_relative:
        low, high = ranges.find_range(array, fills)
        # Halves, as the range itself may overflow. What does not vary has no error to spare.
        stored_figure = min(2 * number * (high / 2 - low / 2), sys.float_info.max)
        if stored_figure > 0:
            return Target(promise, stored_figure), min(stored_figure * scale, sys.float_info.max)
        if promise is Promise.NOISE:
            raise InputError(
                f"noise={figure!r} is a share of an empty range: the values of {variable.name!r}"
                " do not vary, so give the deviation as a number"
            )
    if is_relative or not number:
        return _LOSSLESS, 0.0
    return Target(promise, number if scale == 1 else number / scale * _UNPACKING_MARGIN), number


def _parse_figure(promise: Promise, figure: Any) -> tuple[float, bool]:
    """Return the figure as a number, and whether that is a fraction of the range."""
    if isinstance(figure, str):
        return Target(promise, _parse_percentage(promise, figure)).figure, True
    if not isinstance(figure, Real) or isinstance(figure, bool):
        raise InputError(f"{promise} must be a number, not {type(figure).__name__}")
    if isinstance(figure, int) and abs(figure) > sys.float_info.max:
        raise InputError(f"{promise} is too large for any dtype")
    if figure == 0 and promise is not Promise.NOISE:
        return 0.0, False
    return Target(promise, float(figure)).figure, False


def _parse_percentage(promise: Promise, text: str) -> float:
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
    except ValueError:
        pass
    raise InputError(f"{promise} must be a number or a share such as '0.1%', not {text!r}")


def _estimate_saved_bits(options: TargetOptions, array: Array, fills: Fills) -> float:
    """Estimate what the blanket figure would save on integers that are being kept exact.

    A quantizer step of q saves log2(q) bits a value, but no more than the first differences cost.
    """
    sample = ranges.read_sample(array)
    values = ranges.remove_gaps(sample, fills).astype(np.float64)
    if values.size < 2:
        return 0.0
    number, is_relative = _parse_figure(options.promise, options.blanket_figure)
    figure = min(number * float(np.ptp(values)) if is_relative else number, 2.0**64)
    is_rmse = options.promise is Promise.RMSE
    step = math.floor(math.sqrt(12 * figure**2 + 1)) if is_rmse else 2 * math.floor(figure) + 1
    spread = 1 + 2 * math.e * float(np.median(np.abs(np.diff(values))))
    return math.log2(min(step, spread)) * math.prod(array.shape) * values.size / sample.size
