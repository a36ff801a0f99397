"""What every experiment is given, and how it states a figure with its uncertainty."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Row = dict[str, Any]
Interval = list[float]  # An estimate, then the ends of its 95% confidence interval.

_STANDARD_ERRORS = 1.96


@dataclass(frozen=True)
class Study:
    folder: Path
    small: bool  # Every path runs, on too few samples and candidates to compare with the paper.
    data: Path = Path(__file__).parent / "data"  # The image sets.
    cache: Path = Path(__file__).parent / "cache"  # Trained networks, named for their settings.
    device: str = "cpu"  # Where the convolutional networks train.
    width: int = 32  # These two size the CIFAR-10 network.
    epochs: int = 20

    def count(self, full: int, small: int) -> int:
        return small if self.small else full

    def sweep[Setting](self, *settings: Setting) -> tuple[Setting, ...]:
        """A small run takes only the first."""
        return settings[:1] if self.small else settings

    def cached(self, name: str) -> Path:
        """Where to keep what is slow to make. A small run keeps its own, beside its results."""
        folder = self.folder if self.small else self.cache
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def results(self, experiment: str) -> Row:
        """Of an experiment that has run."""
        record = json.loads((self.folder / f"{experiment}.json").read_text(encoding="utf-8"))
        return dict(record["results"])


def share(hits: int, trials: int) -> Interval:
    """Wilson's interval, which holds for rare events too."""
    low, high = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    return [hits / trials, float(low), float(high)]


def share_of(events: ArrayLike) -> Interval:
    return share(int(np.asarray(events).sum()), np.asarray(events).size)


def complement(chance: Interval) -> Interval:
    centre, low, high = chance
    return [1 - centre, 1 - high, 1 - low]


def mean(independent: ArrayLike) -> Interval:
    values = np.asarray(independent, np.float64)
    centre, error = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(values.size)
    return [centre, centre - _STANDARD_ERRORS * error, centre + _STANDARD_ERRORS * error]


def decibels(squared_errors: ArrayLike) -> Interval:
    """The interval is symmetric in the logarithm, by the delta method."""
    centre, _, high = mean(squared_errors)
    level, reach = 10 * math.log10(centre), 10 / math.log(10) * (high / centre - 1)
    return [level, level - reach, level + reach]


def select(rows: list[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]
