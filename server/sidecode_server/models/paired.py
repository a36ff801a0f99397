"""What the codecs ask of a model that pairs each row of the source with a row of each side."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from sidecode_core.race.cells import Floats, Integers
from sidecode_server.models.base import DecoderModel
from sidecode_server.models.density import Mixture
from sidecode_server.slot import Slot

MOST_TURNS = 8  # A chained density learns a row in so many turns: value j comes in turn j mod 8.


class RowDensity(NamedTuple):
    # Of the chunk's values, given those decoded so far: the chunk's shape, with NaN for the rest.
    expect: Callable[[Floats], Mixture]
    chained: bool  # Whether it makes use of them.


class Scorer(NamedTuple):
    """A density of the chunk's noisy rows that can only be evaluated."""

    # Of (n,) row numbers and (n, width) points. It may be off by any constant for each row.
    log_density: Callable[[Integers, Floats], Floats]
    means: Floats  # (width,). With `deviations`, a normal that covers all rows.
    deviations: Floats


class PairedModel(DecoderModel):
    """All is in the source's own units, and none of it need be finite."""

    by_row = True

    @abstractmethod
    def density(self, slot: Slot) -> RowDensity | None: ...

    @abstractmethod
    def scorer(self, slot: Slot) -> Scorer | None: ...
