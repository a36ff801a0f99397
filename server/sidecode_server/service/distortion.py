"""How far a stored array is from its true source, for an operator who can bring that."""

import math

import numpy as np

from sidecode_core import gaps, npy
from sidecode_core.dataset import Dataset, Labels, container
from sidecode_core.errors import InputError
from sidecode_core.marks import NO_MARKS


def measure(source: npy.Stream, result: Dataset) -> tuple[float, float]:
    """The RMSE and the largest error, in the user's units, over all that is not a gap."""
    contents = container.read(source)
    labels = result.labels
    if labels and contents.labels and contents.labels.names != labels.names:
        theirs, ours = contents.labels.names, labels.names
        raise InputError(f"the source measures {theirs!s:.200}, and the result {ours!s:.200}")
    if _packings(contents.labels) != _packings(labels):
        raise InputError("the source is not packed as the result is: give the file that was sent")
    shapes = [array.shape for array in result.arrays]
    if (given := [layout.shape for layout in contents.layouts]) != shapes:
        raise InputError(f"the source has the shapes {given[:8]}, and the result {shapes[:8]}")
    count, norm, worst = 0, 0.0, 0.0
    for at, box, values in contents.slabs:
        mask, _ = gaps.find(values, labels.marks[at] if labels else NO_MARKS)
        present = np.ones(values.shape, bool) if mask is None else ~mask
        pair = values[present], np.asarray(result.arrays[at][box])[present]
        with np.errstate(over="ignore", invalid="ignore"):  # Extended floats hold any integer.
            errors = abs(np.subtract(*pair, dtype=np.longdouble)).astype(float)
            errors *= labels.scales[at] if labels else 1
            norm = math.hypot(norm, np.hypot.reduce(errors, initial=0))
        count, worst = count + errors.size, max(worst, float(errors.max(initial=0)))
    if not math.isfinite(norm):
        raise InputError("this is not the array's source: its gaps or its magnitudes differ")
    return norm / math.sqrt(max(count, 1)), worst


def _packings(labels: Labels | None) -> list[tuple[int, float, float]]:
    variables = enumerate(labels.measured if labels else ())
    return [(at, it.scale, it.offset) for at, it in variables if it.is_packed]
