"""Which of the rows under a CSV file's header are data, and which are comments or a footer."""

import re
from collections.abc import Iterable, Iterator

from sidecode.formats.csv.layout import Layout, Row, is_value
from sidecode.formats.csv.missing import is_missing_word

NumberedRow = tuple[int, Row]  # With the number of its first line.

_PROSE = re.compile(r"[^\W\d]{2}(?:\s+\S|:)|\s[^\W\d]{3}")
_NOTE = re.compile(
    r"(?i)[^\W\d][^:]*:(?:\s.*)?|(?:end|eof)\.?|end of .*|\W*\d+ (?:row|record|line)s?\b.*"
)
_BANNER = re.compile(r"[-=*]{2,}\s*[^\W\d].*[-=*]{2}")  # "*** Logger restarted ***"
_TOTAL = re.compile(
    r"(?i)(?:grand )?(?:totals?|sum(?:mary)?|mean|average|avg|median|count|std\.? ?(?:dev)?)\.?"
)
_EXTREME = re.compile(r"(?i)(?:min|max)(?:imum)?\.?")  # Among numbers, these may be values.


class BodyFilter:
    def __init__(
        self, layout: Layout, column_count: int, leading_rows: list[Row], has_blank_gaps: bool
    ) -> None:
        """`leading_rows` are the title and the header. `has_blank_gaps` keeps blank lines."""
        self._layout, self._column_count = layout, column_count
        self._has_blank_gaps = has_blank_gaps
        self._title_rows = leading_rows[: layout.title_rows]
        self._header_rows = leading_rows[layout.title_rows :]
        if all(is_value(cell.strip(), or_gap=True) for row in self._header_rows for cell in row):
            self._header_rows = []  # A data row may equal the header "0,1,2".
        self.notes: list[str] = []  # The text of the comments and the footer.

    def select_data_rows(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Drop blank lines, repeated headers, and empty rows and notes after the last data row."""
        pending: list[NumberedRow] = []  # Data only if a data row follows.
        is_separated = False  # From the last data row, by a blank line or a note.
        has_data = not self._layout.date_columns  # Without a date, a first row may be all gaps.
        for line, row in self._skip_repeated_headers(rows):
            if self.is_empty(row):
                is_separated = True
                if self._has_blank_gaps or (len(row) > 1 and has_data):
                    pending.append((line, row))
            elif self._is_comment(row):
                self.notes.append(_join_cells(row))
            elif self._is_footer(row, is_separated):
                is_separated = True
                pending.append((line, row))
            else:
                yield from pending
                yield line, row
                pending, is_separated, has_data = [], False, True
        self.notes += filter(None, (_join_cells(row) for _, row in pending))

    def is_empty(self, row: Row) -> bool:
        """In a table of one column, a pair of quotes is a gap, and not an empty row."""
        return not (row and (row[0].strip() or "".join(row).strip() or self._is_lone_cell(row)))

    def _is_lone_cell(self, row: Row) -> bool:
        return len(row) == self._column_count == 1

    def _skip_repeated_headers(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """A logger repeats its title and header when it restarts.

        A row of units is skipped only under the names, since "-,-" elsewhere is a row of gaps.
        """
        titles = {tuple(row) for row in self._title_rows if row and self._lacks_key(row)}
        header_rows = self._header_rows if self._layout.typed_columns else []
        expected_rows: list[Row] = []
        for line, row in rows:
            if expected_rows and row == expected_rows[0]:
                expected_rows = expected_rows[1:]
            elif header_rows and row in (header_rows[0], self._layout.names):
                expected_rows = header_rows[1:]
            elif not (titles and tuple(row) in titles):
                expected_rows = []
                yield line, row

    def _lacks_key(self, row: Row) -> bool:
        """Whether the first column has numbers or dates, and `row` has other text there."""
        first_cell = row[0].strip()
        is_typed = 0 in self._layout.typed_columns
        return is_typed and not (is_value(first_cell) or is_missing_word(first_cell))

    def _is_comment(self, row: Row) -> bool:
        """A row that begins with "#4" or "#2024-01-10" and has values is never a comment."""
        first_cell = row[0].strip()
        if not first_cell.startswith("#"):
            is_alone = len(row) == 1 < self._column_count or 0 in self._layout.date_columns
            return is_alone and bool(_BANNER.fullmatch(first_cell)) and _is_single_cell(row)
        if first_cell != "#" and is_missing_word(first_cell):
            return False
        if 0 not in self._layout.typed_columns:
            has_words = any(self._list_typed_cells(row))
            return not self._has_values(row) and (has_words or len(row) != self._column_count)
        is_marked = first_cell[1:2] in " #" or 0 in self._layout.date_columns
        has_key = is_value(first_cell.lstrip("# "))
        return not self._has_values(row) or (is_marked and not has_key)

    def _is_footer(self, row: Row, is_separated: bool) -> bool:
        """A row that may hold data is no footer: it is then read, or refused by its column."""
        first_cell = row[0].strip()
        if not first_cell or is_value(first_cell) or not self._layout.typed_columns:
            return False
        is_short = len(row) < self._column_count
        if is_short and len(row) == 1 and not any(map(str.isalnum, first_cell)):  # A rule.
            return True
        is_note = bool(_NOTE.fullmatch(first_cell) or _BANNER.fullmatch(first_cell))
        is_prose = bool(_PROSE.search(_join_cells(row)))
        is_sentence = all(cell[:1] in " " for cell in row[1:])  # One cell, or split at its commas.
        if not self._lacks_key(row):
            if is_missing_word(first_cell) or self._has_values(row):
                return False
            # Under a column of text, "New York,NY" is a row whose values are missing.
            if is_note:
                return is_short or is_separated
            return is_separated and is_short and is_prose and is_sentence
        has_dates = 0 in self._layout.date_columns
        if _TOTAL.fullmatch(first_cell) or first_cell.endswith(":"):
            return True
        if _EXTREME.fullmatch(first_cell):
            return has_dates or is_separated
        if self._has_values(row):
            return False
        is_word = not first_cell[0].isdigit() and self._column_count > 1
        if is_note or (is_separated and (is_prose or is_word)):
            return True
        if has_dates:
            return is_sentence and (is_prose or not any(map(str.isdigit, first_cell)))
        return is_sentence and is_prose and len(row) != self._column_count

    def _list_typed_cells(self, row: Row) -> Row:
        return [row[index].strip() for index in self._layout.typed_columns if index < len(row)]

    def _has_values(self, row: Row) -> bool:
        cells = self._list_typed_cells(row)
        return any(cell and (is_value(cell) or is_missing_word(cell)) for cell in cells)


def _is_single_cell(row: Row) -> bool:
    return not _join_cells(row[1:])


def _join_cells(row: Row) -> str:
    return " ".join(row).strip()
