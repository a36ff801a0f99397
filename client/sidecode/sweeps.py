"""Size against error, with and without the side data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from sidecode.options import Keywords
from sidecode.report import Report
from sidecode.trials import side_datasets, trial

BOUNDS = ("3%", "1%", "0.3%", "0.1%", "0.03%", "0.01%")


@dataclass(frozen=True)
class Point:
    bound: float | str
    with_side: Report | None  # None if there is no side data.
    alone: Report


def sweep(
    source: Any,
    side: Any = None,
    bounds: Sequence[float | str] = BOUNDS,
    **keywords: Unpack[Keywords],
) -> Iterator[Point]:
    """A pair of trials for each `max_error` in `bounds`."""
    sides = side_datasets(side)
    for bound in bounds:
        aided: Keywords = {**keywords, "max_error": bound}
        unaided: Keywords = {**aided, "model": None, "rows": None, "predict": False}
        with_side = trial(source, sides, **aided)[1] if sides else None
        yield Point(bound, with_side, trial(source, **unaided)[1])
