"""What a transfer cost, and how well it did."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from sidecode.roles import Role
from sidecode_core.summary import Summary


@dataclass(frozen=True)
class VariableBound:
    """The target that one variable got."""

    name: str
    target: str  # "max_error", "rmse", "noise", "joint", or "lossless" for an exact variable.
    bound: float  # The target's figure in physical units; 0 if it has none.
    units: str  # The variable's `units` attribute, or "".
    role: Role  # Why the target applied, or did not.


@dataclass(frozen=True)
class Report(Summary):
    """docs/sending.md explains each field."""

    wire_bytes: int
    encode_seconds: float
    detected_fills: tuple[float, ...]
    unused_sides: tuple[str, ...] = ()  # Those that were missing, or matched nothing.
    predictions: NDArray[Any] | None = field(default=None, compare=False)  # One for each row.
    max_error: float | None = None  # These two are measured on the result, so only in a trial.
    rmse: float | None = None
    variables: tuple[VariableBound, ...] = ()
    lossy_integers_saving: int = 0  # An estimate of the bytes that `lossy_integers` would save.
