"""What a variable that the codecs cannot carry holds: times, numbers or other text."""

import calendar
import re

from sidecode.formats.lazy import whole
from sidecode.roles.metadata import is_label_name
from sidecode.roles.references import get_short_name
from sidecode_core.dataset import Array, Variable

_MAX_SAMPLE_VALUES = 1024
_TIME_WORDS = "|".join(
    word for name in (*calendar.month_name[1:], *calendar.day_name) for word in (name, name[:3])
)
_TIME_TEXT = re.compile(
    rf"(?:[\W\d_]|{_TIME_WORDS}|(?<=\d)(?:[a-z]{{1,3}}\b|[a-z](?=\d))|\b(?:[ap]m|utc|[qw](?=\d))"
    r"|(?<=\d )[a-z]{1,3}t\b|(?<=\d[-/ .])[^\W\d]+(?=[-/ .]+\d))++",
    re.IGNORECASE,
)
# A leading zero marks a code, such as 00123.
_NUMBER_TEXT = re.compile(
    r"[<>=~≤≥$€£\s]*[-+]?(?!0\d)(?=\.?\d)\d*(,\d{3})*(?P<fraction>[.,]\d*)?([eE][-+]?\d+)?"
    r"(\s*[%°]\w?|\s+[^\W\d][\w/]{0,5})?\s*"
)


def is_time_text(array: Array) -> bool:
    """Return whether most of the text in `array` looks like dates or times, in any format."""
    texts = _read_texts(array)
    return 2 * sum(bool(_TIME_TEXT.fullmatch(text)) for text in texts) >= len(texts)


def holds_measurements(variable: Variable, array: Array) -> bool:
    """Return whether `array`, which is not numeric to the codecs, may hold measured values."""
    if variable.coordinate:
        return False
    is_label = is_label_name(get_short_name(variable))
    if array.dtype.kind == "m":  # Durations, unless they are times of day.
        return not is_label and "clock" not in variable.form
    if array.dtype.kind not in "OUST":
        return array.dtype.kind in "cf"
    texts = _read_texts(array)
    numbers = list(filter(None, map(_NUMBER_TEXT.fullmatch, texts)))
    if is_label and not any(number["fraction"] for number in numbers):
        return False
    return 2 * len(numbers) >= len(texts) > 0


def _read_texts(array: Array) -> list[str]:
    """Return an evenly spaced sample of the values that are not missing."""
    values = [value for value in whole(array).ravel().tolist() if value]
    sample = values[:: len(values) // _MAX_SAMPLE_VALUES + 1]
    return [value.decode("latin-1") if isinstance(value, bytes) else str(value) for value in sample]
