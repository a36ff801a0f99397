"""What a user may say of a CSV file. A hint settles only what the file itself leaves open."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sidecode_core.errors import InputError

_SETTINGS = {
    "day-first": ("first", "d"),
    "month-first": ("first", "m"),
    "year-first": ("first", "y"),
    "decimal-point": ("mark", "."),
    "decimal-comma": ("mark", ","),
    "round-to-float64": ("allows_rounding", True),
}
_MISSING_PREFIX = "missing="
_TEXT_PREFIX = "text="


class Hints(NamedTuple):
    first: str = ""  # The letter in `strptime` of the part that dates begin with.
    mark: str = ""
    encoding: str = ""  # Of a file that is not Unicode.
    missing_words: frozenset[str] = frozenset()  # In lower case.
    text_columns: frozenset[str] = frozenset()  # Read verbatim, whatever their cells are.
    allows_rounding: bool = False  # Of numbers that have more digits than float64.


def parse(words: Sequence[str]) -> Hints:
    given: dict[str, Any] = {}
    missing_words, text_columns = set(), set()
    for word in words:
        if word.startswith(_TEXT_PREFIX):
            text_columns.add(word.removeprefix(_TEXT_PREFIX))
            continue
        if word.startswith(_MISSING_PREFIX):
            missing_words.add(word.removeprefix(_MISSING_PREFIX).strip().lower())
            continue
        field, value = _SETTINGS.get(word) or ("encoding", _encoding(word))
        if given.setdefault(field, value) != value:
            raise InputError(f"--csv {word} contradicts an earlier hint")
    return Hints(
        **given, missing_words=frozenset(missing_words), text_columns=frozenset(text_columns)
    )


def _encoding(word: str) -> str:
    try:
        "a".encode(word)
    except (LookupError, ValueError):
        raise InputError(
            f"--csv takes {', '.join(_SETTINGS)}, missing=WORD, text=NAME or an encoding such as"
            f" cp1252, not {word!r}"
        ) from None
    return word
