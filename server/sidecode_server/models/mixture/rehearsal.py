"""A real transfer of past values, in which the server notes what the context network would see."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from sidecode_core.pilot import least_offer
from sidecode_core.target import Target
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server import binning
from sidecode_server.beliefs import Beliefs, code_length
from sidecode_server.models.base import DecoderModel
from sidecode_server.models.density import DensityModel
from sidecode_server.models.mixture.guises import PLAIN, Guise
from sidecode_server.models.mixture.model import FittedAdvice, Variable
from sidecode_server.models.mixture.networks import Examples
from sidecode_server.models.mixture.watching import Watcher
from sidecode_server.polar.advice import Advice, Forecast
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.model import Batch, Model
from sidecode_server.polar.taps import Floats, Places
from sidecode_server.slot import Slot

# It transfers a source against side arrays, and returns the bytes.
Send = Callable[[NDArray[Any], list[NDArray[Any]], Target, DecoderModel], int]


class Rehearsal(DensityModel):
    """It serves one transfer, in the way given, and keeps what that showed."""

    def __init__(
        self, variable: Variable, way: Forecast, records: bool, guise: Guise = PLAIN
    ) -> None:
        """One that `records` bins in haste, so its bytes say little."""
        self.variable, self.way, self.records, self.guise = variable, way, records, guise
        self.direct_bytes = 0  # As the sender estimated them.
        self.ideal_bytes = 0.0  # What an ideal coder would have spent on the steps.
        self.examples: list[Examples] = []
        self.took_place = False
        self.levels: dict[tuple[int, ...], None] = {}  # Their strides, in the order taken.

    def advise(self, slot: Slot) -> Advice:
        return _Recorder(slot, self)


class _Recorder(FittedAdvice):
    def __init__(self, slot: Slot, rehearsal: Rehearsal) -> None:
        super().__init__(slot, rehearsal.variable)
        self._rehearsal = rehearsal
        self._watcher: Watcher | None = None
        self._beliefs: Beliefs
        if rehearsal.records:
            self.effort = replace(self.effort, binning=binning.FAST)

    def forecast(self, pilot: PolarPilot, alignment: Alignment) -> Forecast:
        self._rehearsal.direct_bytes += least_offer(pilot)
        return self._rehearsal.way._replace(share=0)

    def begin(self, model: Model, lattice: Lattice, unit: float) -> None:
        super().begin(model, lattice, unit)
        rehearsal = self._rehearsal
        rehearsal.took_place = rehearsal.way.wavelet == (lattice.front_end == FrontEnd.WAVELET)
        if rehearsal.took_place and rehearsal.records:
            frame, guise = self._variable.frame, rehearsal.guise
            self._watcher = Watcher(frame, self._slot, model.fields, lattice, unit, guise)
        model.watch = self._watch

    def _watch(self, batch: Batch) -> None:
        if not (batch.layout.is_band or batch.layout.channel):
            self._rehearsal.levels[batch.layout.region.strides] = None
        if watcher := self._watcher or self._refiner:
            watcher.watch(batch)

    def revise(self, places: Places, beliefs: Beliefs, width: float) -> Beliefs:
        self._beliefs = super().revise(places, beliefs, width)
        return self._beliefs

    def learn(self, values: Floats, last: bool) -> None:
        super().learn(values, last)
        if not self._rehearsal.records:
            self._rehearsal.ideal_bytes += code_length(self._beliefs, values) / 8
        if self._watcher:
            self._rehearsal.examples.append(self._watcher.lesson(values))
