"""Text that a spreadsheet would run as a formula is written after an apostrophe.

So is text that looks as if it had been, which makes the guard exact to take off.
"""

import re
from typing import Any

from numpy.typing import NDArray

from sidecode.formats.csv.cells import Text

_FORMULA = re.compile(r"'*(?![-+][\d.]*$)[-+=@\t\r]")


def added(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def without(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def removed(text: Text) -> NDArray[Any]:
    """With None for an empty cell."""
    words = text.to_numpy(object, copy=True)
    guarded = text.str.startswith("'").to_numpy()
    words[guarded] = [without(word) for word in words[guarded]]
    words[words == ""] = None
    return words
