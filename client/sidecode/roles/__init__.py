"""The rule "in doubt, exact": which variables are measurements, and which must stay exact.

A measurement that is wrongly kept exact costs bytes. A timestamp that is wrongly quantized is
damaged. `metadata` reads attributes and names, `values` reads the numbers, and `classification`
weighs what they find.
"""

import enum
from typing import NamedTuple


class Role(enum.StrEnum):
    MEASUREMENT = "measurement"
    INTEGER = "integer"  # Perhaps a measurement, but without units: see `lossy_integers`.
    TIME = "time"
    COORDINATE = "coordinate"
    INDEX = "index"  # Also identifiers and category codes.
    FLAG = "flag"
    SCALAR = "scalar"
    NON_NUMERIC = "non-numeric"


class Confidence(enum.IntEnum):
    """How sure a role is. Under a blanket bound, any of these keeps a variable exact."""

    POSSIBLE = 1  # Ignored under noise, and for a variable that `columns=` names.
    PROBABLE = 2  # Under noise, the caller must decide.
    CERTAIN = 3  # The file declares the role, or the name and the values agree on it.


class Evidence(NamedTuple):
    role: Role
    confidence: Confidence = Confidence.CERTAIN


CODE_ROLES = (Role.INDEX, Role.FLAG)  # Their values are whole numbers.
NO_EVIDENCE = Evidence(Role.MEASUREMENT)
