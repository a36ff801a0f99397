"""A density model's mixtures beside the default's, each weighted by how well it has just done."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.pilot import least_offer
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server.beliefs import Beliefs, log_masses
from sidecode_server.polar.advice import Advice, Forecast
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.effort import CAREFUL
from sidecode_server.polar.model import Model
from sidecode_server.polar.taps import Floats, Places
from sidecode_server.slot import Slot

if TYPE_CHECKING:
    from sidecode_server.models.density import Mixture

SAMPLES = 4096  # Of a step, by which its predictions are judged.
NEGLIGIBLE = 0.02  # A share that does not earn the time that its components take.
_REFITS = 30
_DETAIL_PER_SCALE = 1.7  # The mean size of a pilot's detail, in logistic noise of unit scale.
_LEAST_CLAIM = 0.5  # Bits a value.


def fitted_share(default: NDArray[Any], advised: NDArray[Any]) -> float:
    """The likeliest weight for the second of two models, given each value's log-likelihoods."""
    odds, share = np.exp(np.nan_to_num(advised - default).clip(-40, 40)), 0.5
    for _ in range(_REFITS):
        share = (float(np.sum(share * odds / (share * odds + 1 - share))) + 0.5) / (odds.size + 1)
    return share


class Blending(Advice):
    """The mixture's mean joins the side arrays, which serves both front ends and the planner.

    Without the wavelet, its components also stand beside the default's.
    """

    def __init__(self, slot: Slot, mixture: "Mixture | None") -> None:
        super().__init__(CAREFUL)
        self._slot, self._mixture = slot, mixture
        self._share = 0.5
        self._judged: tuple[slice, Beliefs, Beliefs]
        if mixture:
            slot.sides.append(mixture.mean())

    def forecast(self, pilot: PolarPilot, alignment: Alignment) -> Forecast | None:
        """Where the mixture claims to be much narrower than its mean alone shows."""
        if not self._mixture or not pilot.rounding_bytes:
            return None
        detail = float(np.abs(alignment.misses).mean()) + 1e-3
        seen = math.log2(detail / _DETAIL_PER_SCALE) + alignment.exponent
        claim = seen - self._mixture.log2_width(alignment.places)
        if not claim > _LEAST_CLAIM:
            return None
        saved = (claim + alignment.gain()) * self._slot.present / 8
        return Forecast(False, max(pilot.rounding_bytes - saved, 0) / max(least_offer(pilot), 1))

    def begin(self, model: Model, lattice: Lattice, unit: float) -> None:
        self._lattice, self._unit = lattice, unit
        if lattice.front_end == FrontEnd.WAVELET:
            self._mixture = None

    def revise(self, places: Places, beliefs: Beliefs, width: float) -> Beliefs:
        if not self._mixture:
            return beliefs
        own = self._mixture.beliefs(self._lattice, places)
        stretch = np.float32(self._unit * width)
        own = Beliefs(own.weights, own.means / stretch, own.scales / stretch)
        few = slice(None, None, places.size // SAMPLES | 1)
        self._judged = few, _among(beliefs, few), _among(own, few)
        if self._share < NEGLIGIBLE:
            return beliefs
        return Beliefs(
            np.vstack((beliefs.weights * (1 - self._share), own.weights * self._share)),
            np.vstack((beliefs.means, own.means)),
            np.vstack((beliefs.scales, own.scales)),
        )

    def learn(self, values: Floats, last: bool) -> None:
        if self._mixture:
            few, *rivals = self._judged
            self._share = fitted_share(*(log_masses(each, values[few]) for each in rivals))


def _among(beliefs: Beliefs, few: slice) -> Beliefs:
    fields = (beliefs.weights, beliefs.means, beliefs.scales)
    return Beliefs(*(each[:, few].copy() for each in fields))
