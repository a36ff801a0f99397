"""A CSV file as named columns of text."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import ArrayLike

from sidecode.formats.csv import guard, layout
from sidecode.formats.csv.body import BodyFilter, NumberedRow
from sidecode.formats.csv.cells import Cells, Text
from sidecode.formats.frames import UNNAMED_INDEX
from sidecode_core.errors import InputError

_SAMPLE_LINES = 400
_BATCH_ROWS = 256  # With more alive at once, most of the time goes to the garbage collector.


class Sheet(NamedTuple):
    columns: list[Cells]
    separator: str
    title: str  # All that stands above the header.
    footer: str  # The comments among the rows, and all that stands below them.
    has_row_names: bool


def read(path: Path, other_encoding: str) -> Sheet:
    with path.open("rb") as file:
        unicode = json.detect_encoding(file.read(4))  # By its byte-order mark, else UTF-8.
    for encoding in filter(None, (unicode, other_encoding)):
        try:
            with path.open(encoding=encoding, newline="") as lines:
                return _read(lines)
        except UnicodeError as fault:
            near = getattr(fault, "object", b"")[max(getattr(fault, "start", 0) - 20, 0) :][:30]
    raise InputError(
        f"it is not {other_encoding or 'UTF-8'} near {near!r}: save it as 'CSV UTF-8', or name its"
        " encoding, such as --csv cp1252 for Excel's in the West"
    )


def _read(lines: TextIO) -> Sheet:
    sample = []
    for line in lines:  # However many comments come first, the sample must reach the table.
        sample.append(line)
        if not line.startswith("#"):
            break
    sample += itertools.islice(lines, _SAMPLE_LINES)
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', "".join(sample[:1])):  # Excel's.
        sample[0] = "\n"
    separator = hint[1] if hint else layout.separator_of(sample)
    rows = _numbered(layout.reader(itertools.chain(sample, lines), separator))
    first = list(itertools.islice(rows, len(sample)))
    found = layout.find([row for _, row in first])
    above, names, units = first[: found.title_rows], found.names, found.units
    title = "\n".join(filter(None, (" ".join(row).strip() for _, row in above)))

    body_start = len(above) + bool(names) + bool(units) + found.more_rows
    leading_rows, body = [row for _, row in first[:body_start]], first[body_start:]
    width = len(names) if names else max(len(row) for _, row in body)
    # A CSV writer on a text-mode file under Windows ends each row with CR CR LF.
    is_double_spaced = sample[0].endswith("\r") and sample[1:2] == ["\r\n"]
    has_blank_gaps = width == 1 and not is_double_spaced
    body_filter = BodyFilter(found, width, leading_rows, has_blank_gaps)
    texts = _regular_columns(lines, body[0][0], separator, width) if body else None
    if texts is None or not _are_all_data(texts, found, leading_rows):
        texts = _columns(body_filter.select_data_rows(itertools.chain(body, rows)), width)
    if texts[0].empty:
        raise InputError("it has no rows")
    has_row_names = names is not None and not names[0] and bool((texts[0] != "").all())
    columns = []
    for at, text in enumerate(texts):
        name = guard.without(names[at]) if names else ""
        if name or (text.str.strip() != "").any():
            name = name or (UNNAMED_INDEX if has_row_names and not at else f"column_{at + 1}")
            columns.append(Cells(name, "".join((units or [])[at : at + 1]), text))
    return Sheet(columns, separator, title, "\n".join(body_filter.notes), has_row_names)


def _numbered(reader: Any) -> Iterator[NumberedRow]:
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as fault:
        raise InputError(f"line {line}: its quotes are wrong ({fault})") from None


def _regular_columns(file: TextIO, line: int, separator: str, width: int) -> list[Text] | None:
    """Return the lines from `line` on, if each is a full row: several times faster than `csv`."""
    if separator not in ("\t", ";", "|", ",") or width == 1:
        return None
    names = list(map(str, range(width)))
    try:
        columns = pyarrow.csv.read_csv(
            pa.OSFile(file.name),
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=line - 1, column_names=names, encoding=file.encoding
            ),
            # Arrow would let wrong quotes pass, and does not say on which line a row begins.
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).columns
    except pa.ArrowInvalid:
        return None
    for at, column in enumerate(columns):
        if pc.any(quoted := pc.starts_with(column, '"')).as_py():
            if not pc.all(pc.match_substring_regex(column.filter(quoted), '^"[^"]*"$')).as_py():
                return None
            columns[at] = pc.if_else(quoted, pc.utf8_slice_codeunits(column, 1, -1), column)
    return _texts(columns, line + np.arange(len(columns[0])))


def _are_all_data(texts: list[Text], found: layout.Layout, leading_rows: list[layout.Row]) -> bool:
    """Whether `BodyFilter` would keep every row. Only those that it could drop are put to it."""
    first_cells = texts[0].str.strip()
    is_suspect = (first_cells == "") | first_cells.str.startswith(("#", "**", "==", "--"))
    is_suspect |= first_cells.isin([row[0].strip() for row in leading_rows if row])
    is_suspect.iloc[-1:] = True
    lines = texts[0].index[is_suspect]
    cells = zip(*(text[is_suspect].tolist() for text in texts), strict=True)
    rows = list(zip(lines, map(list, cells), strict=True))
    body_filter = BodyFilter(found, len(texts), leading_rows, has_blank_gaps=False)
    # Arrow does not tell a blank line from a row of empty cells.
    if any(body_filter.is_empty(row) for _, row in rows):
        return False
    return list(body_filter.select_data_rows(rows)) == rows


def _columns(rows: Iterator[NumberedRow], width: int) -> list[Text]:
    """Held by Arrow, where a cell takes a few bytes more than its text."""
    lines: list[int] = []
    chunks: list[list[Any]] = [[] for _ in range(width)]
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        kept = []
        for line, row in batch:
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(f"line {line} has {len(row)} cells, and the table {width} columns")
            lines.append(line)
            kept.append(row if len(row) == width else (row + [""] * width)[:width])
        for chunk, cells in zip(chunks, zip(*kept, strict=True), strict=False):
            chunk.append(pa.array(cells, pa.large_string()))
    return _texts(
        [pa.chunked_array(chunk, pa.large_string()).combine_chunks() for chunk in chunks], lines
    )


def _texts(columns: list[Any], lines: ArrayLike) -> list[Text]:
    index = pd.Index(np.asarray(lines))
    return [pd.Series(column, index, dtype="str") for column in columns]
