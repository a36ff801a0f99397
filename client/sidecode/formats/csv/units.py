"""The units that a CSV header may have."""

import re

UNIT_SYMBOL = re.compile(
    r"[\[(].*[\])]|.*[°%µ$€£].*|\w{1,3}/\w{1,3}(\^\d)?|pp[mb]|deg.*|m?bar|dB[Am]?|lu?x"
    r"|[mck]?m|m?s|K|[hk]?Pa|[mk]?[gVA]|[kM]?(Wh?|Hz)|UTC|\w{1,3}( \w{1,3}-\d)+"
    r"|#yr|mo|dy|mn|ft|nmi|min|sec|h|kts?|mph|psi|rpm|[CF]"
)
# These are also usual column names.
_UNIT_NAME = re.compile(
    r"(?i)celsius|fahrenheit|kelvin|percent|(?:micro|milli|centi|hecto|kilo|mega)?"
    r"(?:second|minute|hour|day|met(?:er|re)|gram|lit(?:er|re)|volt|amp(?:ere)?|watt|ohm|pascal"
    r"|bar|hertz|newton|joule|knot)s?(?:[ _]per[ _].+)?|inch(?:es)?|feet"
)


def is_unit(cell: str) -> bool:
    return bool(UNIT_SYMBOL.fullmatch(cell) or _UNIT_NAME.fullmatch(cell))
