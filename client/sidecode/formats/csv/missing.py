"""The words that mark a missing value in a column of numbers or dates."""

import re

# In lower case. They mark gaps among numbers or dates, and are text elsewhere.
MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "-nan", "nat", "<na>", "null", "none", "nil"}
MISSING |= {"-", "--", "---", "–", "—", "?", ".", "missing", "\\n", "#div/0!", "#value!", "#num!"}

# Loggers' status words. They are also ordinary text ("mm", "error"), so they mark gaps only
# beside numbers. Both Python's `re` and RE2 accept the patterns.
_STATUS_PATTERN = (
    r"(?i:m{2,4}|[-–—*#?/_.]+|#[a-z/]+[!?]|[-+]?[qs]?nan|-?1\.#(?:ind|qnan)0*"
    r"|n[./]?a\.?|miss(?:ing)?|unavail(?:able)?|unk(?:nown)?|undef(?:ined)?|invalid"
    r"|(?:no|not|missing|bad)[ _-]?(?:data|value|reading|signal|sample|available|recorded|measured)"
    r"|(?:[a-z/]+[ _])?(?:err(?:or)?|off-?line|time ?out|disconnected))"
)
# These can also be one category of a numeric code: a size, a chromosome, a grade.
_AMBIGUOUS_PATTERN = r"(?i:m|x{1,5}|n[./]?v\.?|void|bad|(?:[a-z/]+[ _])?(?:fail(?:ed|ure)?|fault))"


def get_status_pattern(is_measurement: bool) -> str:
    """Return the pattern of the words that mark gaps beside numbers."""
    return f"{_STATUS_PATTERN}|{_AMBIGUOUS_PATTERN}" if is_measurement else _STATUS_PATTERN


_STATUS = re.compile(get_status_pattern(is_measurement=True))


def is_missing_word(cell: str) -> bool:
    return cell.lower() in MISSING or bool(_STATUS.fullmatch(cell))
