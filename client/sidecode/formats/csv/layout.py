"""Where the table is in a CSV file, told from its first lines: the separator and the header."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from sidecode.formats.csv import dates, numbers
from sidecode.formats.csv.missing import MISSING, is_missing_word
from sidecode.formats.csv.units import UNIT_SYMBOL, is_unit
from sidecode.roles.metadata import is_label_name
from sidecode_core.errors import InputError

Row = list[str]

# Of those that fit equally, the first: a comma may be a decimal one.
_SEPARATORS = ("\t", ";", "|", ",", ", ", "; ")
_NONE = "\x1f"  # For a single column.
_VALUE = re.compile(f"{numbers.PATTERN}|{dates.PATTERN}", re.IGNORECASE)
_DATE = re.compile(dates.PATTERN, re.IGNORECASE)
# A column's format: RDB's "14n", Fortran's "F8.2", printf's "%.2f", or a template.
_FORMAT = re.compile(
    r"(?i)\d+[sdn]|\(?[aefi]\d+(\.\d+)?\)?|%[-+.\d]*[a-z].*|[#0,]*#[#0,.]*"
    r"|(yy|mm|dd|hh)[-/.: tymdhsz]+"
)
_TYPE_NAME = re.compile(
    r"(?i)(u?int|float|datetime)\d*(\[.*\])?|(var)?char(\(\d+\))?|string|str|text|double|real"
    r"|integer|long|number|numeric|decimal|bool(ean)?|date|timestamp"
)
_MAX_DESCRIPTION_ROWS = 3  # Under the names: units, formats and sampling methods.
_DASHES = re.compile("[-–—]*")  # No unit; or a rule under the header.


class Layout(NamedTuple):
    title_rows: int
    names: Row | None  # "" for row names. None if there is no header.
    units: Row | None
    more_rows: int = 0  # Of the header, beyond one of names and one of units.
    typed_columns: tuple[int, ...] = ()  # The indices of the columns of numbers or dates.
    date_columns: tuple[int, ...] = ()


def reader(lines: Iterable[str], separator: str) -> Any:
    """A separator that ends in a space takes all the spaces after it."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    is_spaced = separator.endswith(" ")
    return csv.reader(lines, delimiter=separator[0], skipinitialspace=is_spaced, strict=True)


def separator_of(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    # Of consecutive comments, only the last may be the header. One at the end is a footer.
    pairs = itertools.pairwise([*lines, "#"])
    lines = [line for line, after in pairs if not line[0] == after[0] == "#"] or lines
    worded = [line for line in lines if not is_value(line.strip().strip('"'), or_gap=True)]
    is_column = 0 < len(worded) < len(lines) and lines[: len(worded)] == worded
    is_spaced = is_column and all(" " in line.strip() for line in lines[len(worded) - 1 :])
    if is_column and not is_spaced and not re.search("[\t;|,]", worded[-1]):
        return _NONE  # "2,5" under "price" is one number.
    agreement = {each: _agreement(lines, each) for each in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if not agreement[best]:
        return " " if _agreement(lines, " ") else _NONE
    unquoted = re.sub(r'"[^"]*"', " x", "".join(lines))
    is_spaced = not re.search(rf"[{best[0]}][^\s{best[0]}]", unquoted)
    return f"{best} " if best in ",;" and is_spaced else best


def find(rows: list[Row]) -> Layout:
    """`rows` are the file's first, empty ones too. The last half shows what each column holds."""
    filled = [at for at, row in enumerate(rows) if _count(row)]
    if not filled:
        raise InputError("it is empty")
    body = _sample_body([rows[at] for at in filled])
    columns = [[row[at] for row in body if at < len(row)] for at in range(max(map(_width, body)))]
    typed = [at for at, cells in enumerate(columns) if _is_typed(cells)]
    dated = [at for at in typed if any(_DATE.fullmatch(cell.strip()) for cell in columns[at][-3:])]
    found = (
        _campbell(rows) or _levels(rows) or _HeaderSearch(rows, body, typed, dated).find_layout()
    )
    return found._replace(typed_columns=tuple(typed), date_columns=tuple(dated))


def _sample_body(rows: list[Row]) -> list[Row]:
    """Return the last half of the rows, without comments and without a footer."""
    uncommented = [row for row in rows if not _is_comment(row)]
    if len(uncommented) > 1 or any(is_value(cell.strip()) for row in uncommented for cell in row):
        rows = uncommented  # Otherwise, the keys of the data rows begin with "#".
    has_values = [any(is_value(cell.strip()) for cell in row) for row in rows]
    end = len(rows) - has_values[::-1].index(True) if any(has_values) else len(rows)
    return rows[end // 2 : end]


def _is_comment(row: Row) -> bool:
    return row[0] == "#" or row[0].startswith(("# ", "##"))


class _HeaderSearch:
    def __init__(
        self, rows: list[Row], body: list[Row], typed: list[int], dated: list[int]
    ) -> None:
        """`typed` has the indices of the columns of numbers or dates, and `dated` of the latter."""
        self._rows, self._body, self._typed, self._dated = rows, body, typed, dated
        self._width = width = max(map(_width, body))
        counts = list(map(_count, rows))
        self._filled = [at for at, count in enumerate(counts) if count]
        min_count = min(width // 2 + 1, width - 1)
        end = next(filter(self._has_values, reversed(self._filled)), len(rows))  # A footer follows.
        wide = [at for at in self._filled if counts[at] >= min_count and at <= end]
        self._wide = wide or self._filled

    def find_layout(self) -> Layout:
        header = self._skip_leading_blocks(self._find_first_header())
        if header is None:
            first_names = self._get_cells(self._wide[0])
            if self._typed and not _has_numbers_for_names(first_names, self._body, self._typed):
                start = next(at for at in self._filled if at in self._wide or self._has_values(at))
                return Layout(start, None, None)
            header = self._wide[0]
        names = self._get_cells(header)
        if _may_be_shifted(names, self._body):
            raise InputError(
                "the rows end in a cell that has no name: name the row numbers, or drop it"
            )
        start = header + 1 + self._has_unit_names_below(header)
        stop = min(header + 1 + _MAX_DESCRIPTION_ROWS, len(self._rows))
        below = itertools.takewhile(self._describes_columns, range(start, stop))
        described = list(map(self._get_cells, [*range(header + 1, start), *below]))
        units = next((_units(cells) for cells in described if not _are_formats(cells)), None)
        return Layout(header, names, units, len(described) - bool(units))

    def _find_first_header(self) -> int | None:
        header, value_row_count = None, 0  # Since the header.
        for at in self._wide:
            if not self._list_words(at):
                value_row_count += 1
            elif header is None and not value_row_count:
                header = at
            elif (
                value_row_count > 1
                or self._has_values(at)
                or (value_row_count and self._repeats(at, header))
                or (header == at - 1 and self._continues_header(at))
            ):
                break
            elif not _count(self._rows[at - 1]) or (
                header is not None and not value_row_count and _is_title(self._rows, header, at)
            ):
                header, value_row_count = at, 0
            else:
                break
        return header

    def _skip_leading_blocks(self, header: int | None) -> int | None:
        """Return a later header, if the rows above it are metadata and not of the table's kind."""
        value_row_count = fitting_row_count = 0
        for at in self._wide:
            if header is not None and at <= header:
                continue
            fitting_row_count += self._fits_body(at)
            if fitting_row_count > 1:
                break
            if self._has_values(at):
                value_row_count += 1
            elif value_row_count and self._names_all_columns(at):
                is_set_apart = not (fitting_row_count and _count(self._rows[at - 1]))
                is_longer = len(self._filled) - self._filled.index(at) > value_row_count
                if is_set_apart and is_longer and not self._repeats(at, header):
                    header, value_row_count, fitting_row_count = at, 0, 0
        return header

    def _continues_header(self, at: int) -> bool:
        """Whether the row describes the columns that the row above names, which is no title."""
        names, cells = self._get_cells(at - 1), self._get_cells(at)
        is_comment = (
            names[0].startswith("# ") and cells[0].isalnum() and not UNIT_SYMBOL.fullmatch(cells[0])
        )
        is_note = is_comment or names[0].endswith(":") or any(map(is_value, names[1:]))
        is_title = is_note or _width(names) < _width(cells)
        return not is_title and self._describes_columns(at)

    def _repeats(self, at: int, header: int | None) -> bool:
        return header is not None and self._rows[at] == self._rows[header]

    def _get_cells(self, at: int) -> Row:
        """R leaves out the cell above the row names, and numpy's `savetxt` adds a "#"."""
        row = self._rows[at]
        cells = [cell.strip() for cell in row]
        if row[:1] == ["#"] and _width(row) == self._width + 1:
            return cells[1:]
        is_short = _width(row) + 1 == self._width and len(row) + 1 == min(map(len, self._body))
        return [""] * (is_short and _are_row_names([row[0] for row in self._body])) + cells

    def _get_typed_cells(self, at: int) -> Row:
        cells = self._get_cells(at)
        return [cells[index] for index in self._typed if index < len(cells)]

    def _has_values(self, at: int) -> bool:
        return any(map(is_value, self._get_typed_cells(at)))

    def _list_words(self, at: int) -> Row:
        """Return the row's cells that are out of place in their columns of numbers or dates."""
        is_gap = is_missing_word if self._has_values(at) else lambda c: c.lower() in MISSING
        return [cell for cell in self._get_typed_cells(at) if not (is_value(cell) or is_gap(cell))]

    def _fits_body(self, at: int) -> bool:
        """Whether the row has the table's width, and a value wherever the table has a date."""
        cells = self._get_cells(at)
        has_dates = all(_DATE.fullmatch("".join(cells[i : i + 1])) for i in self._dated)
        has_width = _width(cells) <= self._width <= len(cells)
        return has_width and has_dates and self._has_values(at)

    def _names_all_columns(self, at: int) -> bool:
        cells = self._get_cells(at)
        has_names = _width(cells) == self._width and all(cells[1 : self._width])
        return has_names and not self._describes_columns(at)

    def _recurs_in_body(self, row_index: int) -> bool:
        """Whether a typed cell of the row recurs in its column, outside a repeated header."""
        cells, header_end = self._get_cells(row_index), self._rows[row_index - 1 : row_index + 1]
        repeats = {id(pair[1]) for pair in itertools.pairwise(self._rows) if [*pair] == header_end}
        return any(
            row[index].strip() == cells[index] != "1"
            for row in self._body
            if id(row) not in repeats
            for index in self._typed
            if index < min(len(row), len(cells)) and cells[index]
        )

    def _has_unit_names_below(self, header: int) -> bool:
        """Whether the next row has a unit for every typed column: spelled out, or "1" for none."""
        if header + 1 == len(self._rows):
            return False
        names, cells = self._get_cells(header), self._get_cells(header + 1)
        typed_cells = self._get_typed_cells(header + 1)
        words = [cell for cell in typed_cells if cell != "1" and not _DASHES.fullmatch(cell)]
        unknown_words = [word for word in words if not is_unit(word)]
        if not words or len(typed_cells) < len(self._typed) or self._recurs_in_body(header + 1):
            return False
        if any(is_value(word) or is_missing_word(word) for word in unknown_words):
            return False
        # Unknown words may be readings ("OL", "SAT"), unless they also replace the row's key.
        has_key_column = bool(self._dated) or (0 in self._typed and is_label_name(names[0]))
        lacks_key = has_key_column and cells[(self._dated or [0])[0]] in words
        has_evidence = len(unknown_words) < len(words) or "1" not in typed_cells
        return not unknown_words or (lacks_key and has_evidence and len(words) > 1)

    def _describes_columns(self, at: int) -> bool:
        """Whether the row has units or formats, and is not a row whose values are missing."""
        cells, typed_cells = self._get_cells(at), self._get_typed_cells(at)
        if not any(typed_cells) or any(map(is_value, typed_cells)):
            return False
        if _are_formats(cells):
            return True
        words = [cell for cell in cells if not _DASHES.fullmatch(cell)]
        if any(is_value(word, or_gap=True) for word in words):
            return False
        if words and not set(words).intersection(typed_cells):  # A key, and dashes for gaps.
            return False
        marks_gaps = self._recurs_in_body(at)
        lacks_date = any(_DASHES.fullmatch("".join(cells[i : i + 1])) for i in self._dated)
        if not words:
            return len(cells) > 1 and (all(cells) or lacks_date or not marks_gaps)
        unit_count = sum(
            bool(UNIT_SYMBOL.fullmatch(word) or _FORMAT.fullmatch(word)) for word in words
        )
        # Unknown units are told from a row of data by the key that it lacks.
        has_keys = all(row[0] for row in self._body if row != self._rows[at])
        lacks_key = lacks_date or (has_keys and not self._rows[at][0])
        is_unknown_unit = lacks_key and not marks_gaps and not all(map(is_missing_word, words))
        return 2 * unit_count >= len(words) or is_unknown_unit


def _campbell(rows: list[Row]) -> Layout | None:
    """A logger's TOA5: the station, then names, units, and how each column was sampled."""
    return Layout(1, rows[1], rows[2], 1) if rows[0][:1] == ["TOA5"] and rows[3:] else None


def _levels(rows: list[Row]) -> Layout | None:
    """pandas writes each level of the columns' names in a row, and below them the index's names."""
    depth = next((at for at, row in enumerate(rows) if not (row and row[-1])), 0)
    if not 1 < depth < len(rows) - 1 or len({len(row) for row in rows[: depth + 2]}) > 1:
        return None
    index = rows[depth][: _width(rows[depth])]
    levels = [row[len(index) :] for row in rows[:depth]]
    # Over an index of words, a row that begins with one could be the first of the table.
    is_clear = is_value(rows[depth + 1][0]) or not any(row[0] for row in rows[:depth])
    if not (index and is_clear) or any(is_value(c, True) for c in itertools.chain(index, *levels)):
        return None
    return Layout(0, index + [" ".join(name) for name in zip(*levels, strict=True)], None, depth)


def _is_title(rows: list[Row], above: int, below: int) -> bool:
    """Of two rows that could each be the header, whether the one above is not."""
    first, *others = (cell.strip() for cell in rows[above])
    is_note = first.startswith("#") or first.endswith(":") or any(map(is_value, others))
    return is_note or _count(rows[above]) < _count(rows[below])


def _count(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _agreement(lines: list[str], separator: str) -> int:
    """How many rows have the commonest number of cells, if that is more than one."""
    widths: list[int] = []
    with contextlib.suppress(csv.Error):  # Another separator's quotes, or the sample's end.
        for row in reader(lines, separator):
            widths.append(len(row))
    footer_length = len(list(itertools.takewhile(lambda width: width == 1, reversed(widths))))
    if 2 * footer_length < len(widths):
        del widths[len(widths) - footer_length :]
    commonest = Counter(widths[len(widths) // 2 :]).most_common(1)
    return widths.count(commonest[0][0]) if commonest and commonest[0][0] > 1 else 0


def _width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)


def is_value(cell: str, or_gap: bool = False) -> bool:
    return bool(_VALUE.fullmatch(cell)) or (or_gap and cell.lower() in MISSING)


def _is_typed(cells: Row) -> bool:
    present = [cell.strip() for cell in cells if not is_missing_word(cell.strip())]
    return 2 * sum(map(is_value, present)) >= len(present) > 0


def _units(cells: Row) -> Row:
    return ["" if _DASHES.fullmatch(cell) else cell.strip("[]()") for cell in cells]


def _are_formats(cells: Row) -> bool:
    return all(_FORMAT.fullmatch(cell) or _TYPE_NAME.fullmatch(cell) for cell in cells if cell)


def _may_be_shifted(names: Row, body: list[Row]) -> bool:
    """R's row names before an empty last column, or a count before a stray separator?"""
    counts = [int(row[0]) for row in body if row[0].isdecimal() and len(row) == len(names) + 1]
    is_count = len(counts) == len(body) > 1 and all(
        b == a + 1 for a, b in itertools.pairwise(counts)
    )
    return is_count and not is_label_name(names[0])


def _are_row_names(cells: Row) -> bool:
    return len(set(cells)) == len(cells) and all(c.isdigit() or not is_value(c) for c in cells)


def _has_numbers_for_names(first: Row, body: list[Row], typed: list[int]) -> bool:
    """As in "country,2019,2020", or over columns that pandas has numbered."""
    untyped = [at for at, cell in enumerate(first) if at not in typed and cell]
    if untyped:
        names = [cell for at, cell in enumerate(first) if at in typed]
        is_scale = all(map(str.isdigit, names)) or (len(names) > 2 and names == sorted(set(names)))
        repeats = any(row[at : at + 1] == [first[at]] for row in body for at in untyped)
        return is_scale and not repeats
    numbered = [cell for cell in first if cell]
    return len(numbered) > 1 and numbered == list(map(str, range(len(numbered))))
