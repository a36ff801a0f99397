"""One column of a CSV file, still as text."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sidecode.formats.csv.missing import MISSING
from sidecode.formats.csv.units import is_unit
from sidecode_core.errors import InputError

type Text = pd.Series[Any]  # Indexed by line.
Mask = NDArray[np.bool_]

_SAMPLE_ROWS = 256


def matches(text: Text, pattern: str) -> Mask:
    """As `str.fullmatch`, which parses the pattern in Python for each column of a wide table."""
    return np.asarray(pc.match_substring_regex(pa.array(text.array), f"^(?:{pattern})$"), bool)


def is_among(text: Text, lowercase_words: Iterable[str]) -> Mask:
    """As `str.lower().isin`, which converts the words one at a time for each column."""
    words = pa.array(list(lowercase_words), pa.large_string())
    return np.asarray(pc.is_in(pc.utf8_lower(pa.array(text.array)), words), bool)


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    units: str
    text: Text
    missing_words: frozenset[str] = frozenset()  # Besides `MISSING`, in lower case.

    @cached_property
    def present(self) -> Text:
        """Without the gaps, and without spaces around."""
        stripped = self.text.str.strip()
        gaps = is_among(stripped, MISSING | self.missing_words)
        return stripped[~gaps] if gaps.any() else stripped

    @cached_property
    def sample(self) -> Text:
        """A few of those that are present, from all over."""
        return self.present.iloc[:: len(self.present) // _SAMPLE_ROWS + 1]

    @property
    def has_units(self) -> bool:
        """Whether the header has a unit for the column, in a row of units or as in "rain (mm)"."""
        suffix = re.search(r"[\[(](.+)[\])]$", self.name)
        return is_unit(self.units) or bool(suffix and is_unit(suffix[1]))

    def list_missing_words(self) -> list[str]:
        """Return those of `missing_words` that the column has, as the file spells them."""
        if not self.missing_words:
            return []
        stripped = self.text.str.strip()
        return sorted(stripped[is_among(stripped, self.missing_words)].unique())

    def spread(self, values: NDArray[Any], gap: Any) -> NDArray[Any]:
        """From one value for each cell that is present, to one for each row."""
        rows = np.full(len(self.text), gap, values.dtype)
        rows[self.text.index.get_indexer(self.present.index)] = values
        return rows

    def all_are(self, fits: Mask, what: str, strict: bool = True) -> bool:
        """Whether all that are present fit. If all but a few do, those few are an error."""
        strays = self.present[~fits]
        is_rare = len(strays) <= len(fits) / 10 or strays.nunique() <= 2
        if strict and 0 < len(strays) < len(fits) / 2 and is_rare:
            raise self.fault(
                ~fits,
                f"is not {what}, as the other cells are: correct it, or if it marks a missing"
                f" value, pass --csv {shlex.quote(f'missing={strays.iloc[0][:40]}')}",
            )
        return strays.empty

    def fault(self, where: "Text | Mask", reason: str) -> InputError:
        line, cell = next(iter(self.present[where].items()))
        return InputError(f"line {line}, column {self.name!r}: {cell[:40]!r} {reason}")
