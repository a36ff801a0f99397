"""Numbers with a decimal point or a decimal comma, and with or without marks between thousands."""

import contextlib
import dataclasses
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sidecode.formats.choice import Found
from sidecode.formats.csv import guard, missing
from sidecode.formats.csv.cells import Cells, Mask, Text, is_among, matches
from sidecode.formats.nullable import encode_nullable
from sidecode.formats.series import column, with_form
from sidecode.roles.metadata import is_label_name
from sidecode_core.errors import InputError

_SPACERS = " '’\u00a0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
_DATE_PARTS = {"month", "day", "hour", "hr", "minute", "second"}
_NAN_LITERALS = {"", "nan", "-nan"}
_MAX_CATEGORIES = 20
_FLOAT64_DIGITS = 15  # Every decimal number of this many significant digits survives.
_EXACT_IN_FLOATS = 2**53
_WHOLE = r"-?\d+"


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACERS}]\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # As in India.
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"[-+−]?(?:{digits}|[iI]nf(?:inity)?|INF)".replace(r"\d", "[0-9]")  # No other script's.


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
PATTERN = "|".join(f"(?:{pattern})" for pattern in _PATTERNS.values())


class Marks:
    """Which decimal mark each column has. One that could have either follows the file's others."""

    def __init__(self, columns: Sequence[Cells], separator: str, hint: str) -> None:
        self._fits = {cells: _fits(cells) for cells in columns}
        # A time such as 18.30, or a code, does not show how the measurements are written.
        measured = (fits for cells, fits in self._fits.items() if not is_label_name(cells.name))
        whole = ([mark for mark in fits if fits[mark].all()] for fits in measured)
        self._seen = {marks[0] for marks in whole if len(marks) == 1}
        self._separator, self._hint = separator, hint

    def fitting(self, cells: Cells) -> Mask:
        """Which cells are numbers under the mark that suits most."""
        return max(self._fits[cells].values(), key=lambda fits: int(fits.sum()))

    def of(self, cells: Cells) -> str:
        marks = [mark for mark, fits in self._fits[cells].items() if fits.all()]
        if len(marks) == 1 or not (marked := cells.present.str.contains("[.,]")).any():
            return marks[0]
        if self._hint:
            return self._hint
        # Semicolons are the sign of a place where a comma is decimal, and a point may not be.
        has_semicolons, has_commas = (
            self._separator[0] == ";",
            cells.present.str.contains(",").any(),
        )
        if self._seen == {","} or (self._seen == {"."} and not (has_semicolons and has_commas)):
            return next(iter(self._seen))
        if not (self._seen or has_semicolons or has_commas):
            return "."
        raise cells.fault(
            marked, "may have decimals or thousands: say --csv decimal-comma or --csv decimal-point"
        )


def _fits(cells: Cells) -> dict[str, Mask]:
    """Which cells are numbers under each mark, save a mark that plainly loses to the other."""
    likely = [mark for mark, each in _PATTERNS.items() if matches(cells.sample, each).all()]
    fits = {mark: matches(cells.present, _PATTERNS[mark]) for mark in likely}
    if any(each.all() for each in fits.values()):
        return fits
    return {mark: matches(cells.present, each) for mark, each in _PATTERNS.items()}


def mark_missing_words(cells: Cells) -> Cells:
    """Return `cells` with its status words as gaps, if it is a column of numbers."""
    if not (is_number := matches(cells.present, PATTERN)).any() or is_number.all():
        return cells
    words = cells.present[~is_number]
    is_measurement = cells.has_units or _is_continuous(cells.present[is_number])
    is_status = matches(words, missing.get_status_pattern(is_measurement))
    if np.count_nonzero(~is_status) >= is_number.sum():  # A column of text.
        return cells
    missing_words = cells.missing_words | set(words[is_status].str.lower().unique())
    return dataclasses.replace(cells, missing_words=missing_words)


def _is_continuous(numbers: Text) -> bool:
    """Whether `numbers` has fractions, and more distinct values than sizes or grades have."""
    has_fractions = bool(numbers.str.contains("[.,]").any())
    return has_fractions and numbers.nunique() > min(len(numbers) / 2, _MAX_CATEGORIES)


def parse(
    cells: Cells, marks: Marks, strict: bool, is_batch: bool, allows_rounding: bool
) -> Found | None:
    """Return None for text, and for digits that would not survive as a number."""
    if not cells.all_are(marks.fitting(cells), "a number", strict):
        return None
    if cells.present.empty:  # "-" or "none" in every row is text, unless other batches may differ.
        is_nan = is_among(cells.text.str.strip(), _NAN_LITERALS | cells.missing_words)
        if not (strict and (is_batch or is_nan.all())):
            return None
        gaps = column(cells.name, np.full(len(cells.text), np.nan))
        return _attach_words(gaps, cells) if is_batch else gaps
    plain = _plain(cells.present, marks.of(cells))
    values = plain.astype("float64[pyarrow]").to_numpy(np.float64)
    has_no_fractions = bool(np.all(values == np.rint(values)))
    is_whole = has_no_fractions and matches(plain, _WHOLE).all()
    is_code = is_whole and matches(cells.present, r"0\d+|\+\d{8,}").any()
    if is_code and cells.name.lower() not in _DATE_PARTS:
        return None
    found = _parse_integers(cells, plain) if is_whole else None
    if found is None:
        is_label = not strict and is_label_name(cells.name)
        if _are_codes(plain, values) if is_label else _are_versions(cells, values):
            return None
        if (is_label or not allows_rounding) and _exceeds_float64(plain, values):
            return None
        found = column(cells.name, cells.spread(values, np.nan))
    # The server can spell plain whole numbers itself, and refuses fractions.
    is_whole_label = is_batch and not strict and has_no_fractions
    if is_whole_label and not matches(cells.text, r"0|-?[1-9]\d*|").all():
        return _attach_words(found, cells)
    return found


def check_precision(cells: Cells, marks: Marks) -> None:
    """Raise if `cells` is text only because it has more digits than float64."""
    if not marks.fitting(cells).all():
        return
    exact, rounded = (parse(cells, marks, True, False, rounds) for rounds in (False, True))
    if rounded and not exact:
        raise InputError(
            f"column {cells.name!r} has more digits than float64 holds:"
            " pass --csv round-to-float64 to read it as numbers"
        )


def _parse_integers(cells: Cells, plain: Text) -> Found | None:
    """Return None if neither int64 nor uint64 holds them."""
    for dtype in ("Int64", "UInt64"):
        with contextlib.suppress(pa.ArrowInvalid):
            integers = pa.array(plain.array).cast(dtype.lower()).to_numpy()
            if len(integers) == len(cells.text):
                return column(cells.name, integers.copy())
            missing_mask = cells.spread(np.zeros(len(integers), bool), True)
            found = encode_nullable(cells.name, cells.spread(integers, 0), missing_mask)
            return with_form(found, dtype=dtype)
    return None


def _exceeds_float64(plain: Text, values: NDArray[Any]) -> bool:
    """Whether `values` has lost a digit of `plain`, or overflowed."""
    large = plain[np.abs(values) >= _EXACT_IN_FLOATS]
    if not large.empty:
        digit_counts = large[matches(large, _WHOLE)].str.strip("-0").str.len()
        has_overflow = plain[np.isinf(values)].str.contains(r"\d").any()
        if has_overflow or (digit_counts > _FLOAT64_DIGITS).any():
            return True
    is_long = (plain.str.len() > _FLOAT64_DIGITS).to_numpy()
    literals, values = plain[is_long], values[is_long]
    shortest = pd.Series(pa.array(values).cast(pa.large_string()), literals.index, dtype="str")
    differs = (literals != shortest).to_numpy()  # Most writers use the shortest form.
    return any(map(_is_rounded, literals[differs].tolist(), values[differs].tolist()))


def _is_rounded(literal: str, value: float) -> bool:
    """Whether `value`, printed with as many significant digits as `literal`, differs from it."""
    digit_count = len(literal.lower().partition("e")[0].replace(".", "").strip("-0"))
    if digit_count <= _FLOAT64_DIGITS:
        return False
    printed = f"{value:.{digit_count - 1}e}"
    return printed != literal and Decimal(literal) not in (Decimal(printed), Decimal(repr(value)))


def _attach_words(found: Found, cells: Cells) -> Found:
    """A batch's words go along, for a feed whose earlier rows have text in this column."""
    words = guard.removed(cells.text).tolist()
    return (
        with_form(found, words=words[:1] if len(set(words)) == 1 else words)
        if any(words)
        else found
    )


def _are_codes(labels: Text, values: NDArray[Any]) -> bool:
    """Whether `labels` has a code such as 12E3, or two spellings of one value."""
    return bool(matches(labels, r"\d+[eE]\d+").any()) or labels.nunique() > pd.unique(values).size


def _are_versions(cells: Cells, values: NDArray[Any]) -> bool:
    """Whether 1.10 stands beside 1.1, and no cell rules out version numbers, as 1.05 does."""
    pattern = r"\d+(?:\.(?:0|[1-9]\d*))?"
    if cells.has_units or not all(matches(t, pattern).all() for t in (cells.sample, cells.present)):
        return False
    has_fraction = values != np.rint(values)
    return _are_codes(cells.present[has_fraction], values[has_fraction])


def _plain(numbers: Text, mark: str) -> Text:
    """As Python spells them."""
    if numbers.str.contains(f"[{_OTHER[mark]}{_SPACERS}−+]").any():  # Most columns have none.
        numbers = numbers.str.replace(f"[{_OTHER[mark]}{_SPACERS}]", "", regex=True)
        numbers = numbers.str.replace("−", "-").str.removeprefix("+")
    return numbers if mark == "." else numbers.str.replace(mark, ".")
