"""Where a named model has its say in the polar decoder."""

from typing import NamedTuple

from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server.beliefs import Beliefs
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.levels import Order
from sidecode_server.polar.model import Model
from sidecode_server.polar.taps import Floats, Places


class Forecast(NamedTuple):
    wavelet: bool
    share: float  # The bytes that binning will take, over those of the direct coder.
    order: Order = ()  # These two are as in `Levels`.
    weave: int = 0


class Advice:
    """For one chunk. This one, which serves where no model is named, has nothing to say."""

    def __init__(self, effort: Effort) -> None:
        self.effort = effort

    def forecast(self, pilot: PolarPilot, alignment: Alignment) -> Forecast | None:
        """What the planner, which judges by linear models, cannot see for itself."""
        return None

    def begin(self, model: Model, lattice: Lattice, unit: float) -> None:
        """The default `model` counts in `unit` steps of the lattice."""

    def revise(self, places: Places, beliefs: Beliefs, width: float) -> Beliefs:
        """Given what the default model expects of a step, whose grid has this `width`."""
        return beliefs

    def learn(self, values: Floats, last: bool) -> None:
        """Take the values of that step, in widths."""
