"""What to ask of the planes that are still to be decoded."""

import math
from collections.abc import Sequence

import numpy as np

from sidecode_core.binning.messages import Ask
from sidecode_core.binning.paths import Doubles
from sidecode_server.binning import sounding
from sidecode_server.binning.calibration import Guess, Outlook
from sidecode_server.binning.effort import Effort
from sidecode_server.binning.pacing import PRICES, SCORES, Plan, place_of, plan
from sidecode_server.binning.plane import Plane

_CHECKS = 8
_LEAST_TOP_UP = 4
# After so many failures, each try doubles the prefix. A few outliers can treble a thin plane's.
_PATIENCE, _THIN_PATIENCE, _THIN = 8, 4, 0.05
_DEAR = 10_000  # A price at which the next failure may be the last that can be afforded.
_RAW_MARGIN = 0.002  # A saving below this share of a plane is not worth decoding for.
_DESIGN_EDGES = (2.3, 1.75, 1.3)  # Of evenness.
_BESIDE_PROBE = 0.1  # The share of the price that is bid along with a probe.


class Prospect:
    """A plane, and the best way to go about it at each price of a round."""

    def __init__(
        self, plane: Plane, outlook: Outlook, excess: Guess, chance: float, effort: Effort
    ) -> None:
        """`outlook` and `excess` hold if the plane is needed at all, of which there is `chance`."""
        self._plane, self._outlook, self.chance = plane, outlook, chance
        # What the decoder needs beyond the ideal length, for each bit of slope: a fit to trials.
        self._loss = effort.loss * (0.047 + 0.028 * min(outlook.evenness, 3))
        self._length = outlook.length_at(excess.mean)
        self._slope = outlook.slope_at(float(self._length))
        self._direct = self._plan(excess)
        self._probing = np.zeros(PRICES.size, bool)
        self.failures = self._direct.failures
        waste, variance = sounding.expected_of_probe(self._slope)
        waste += effort.sounding_price * outlook.size
        may_probe = waste < math.inf and not plane.ledger.probe and not plane.failed
        if may_probe and variance < excess.variance:
            probed = self._plan(Guess(excess.mean, 1 / (1 / variance + 1 / excess.variance)))
            self._probing = waste + PRICES + probed.cost < self._direct.cost
            self.failures = np.where(self._probing, 1 + probed.failures, self.failures)

    def ask(self, price: float) -> tuple[Ask, float]:
        """And the chance that the plane then decodes."""
        plane, ledger, probe = self._plane, self._plane.ledger, 0
        design = sum(1 for edge in _DESIGN_EDGES if self._outlook.evenness < edge)
        if self._probing[place_of(price)]:
            expected = int(self._prefix_for(self._length))
            probe = sounding.probe_for(
                ledger.size, ledger.design if ledger.prefix else design, expected
            )
            price *= _BESIDE_PROBE
        bid = float(self._direct.bid[place_of(price)])
        if plane.failed:  # If the forecast is simply wrong, steps that double will find the need.
            patience = _THIN_PATIENCE if self._length < _THIN * ledger.size else _PATIENCE
            stride = 2.0 ** min(plane.failures - patience, 0)
            stride *= self._outlook.slope_at(ledger.prefix)
            bid = max(bid, ledger.prefix + _LEAST_TOP_UP + stride)
        return _ask_up_to(plane, bid, design, probe, price), float(
            self._direct.success[place_of(price)]
        )

    def _prefix_for(self, length: Doubles) -> Doubles:
        return length * (1 + self._loss * (1 - length / self._outlook.size))

    def _plan(self, excess: Guess) -> Plan:
        outlook, slope = self._outlook, self._slope
        noise = min(outlook.evenness, 30) * slope + (6 + 0.3 * self._loss * slope) ** 2
        # The excess skews the need and the noise does not: each gets its share of one deviation.
        shares = SCORES / math.sqrt(noise + excess.variance * slope**2)
        lengths = outlook.length_at(excess.mean + excess.variance * slope * shares)
        needs = self._prefix_for(lengths) + noise * shares - _CHECKS / 2
        return plan(needs, outlook.size, self._plane.ledger.prefix, self._plane.failed)


def _ask_up_to(plane: Plane, prefix: float, design: int, probe: int, price: float) -> Ask:
    ledger = plane.ledger
    design = ledger.design if ledger.prefix else design
    wanted = max((2 if price > _DEAR else 1) * _CHECKS, plane.least_checks)
    checks = max(wanted - plane.check.length, 0)
    if prefix + checks >= (1 - _RAW_MARGIN) * ledger.size:
        return Ask(ledger.size - ledger.prefix, 0, design)
    return Ask(max(math.ceil(prefix) - ledger.prefix, 0), checks, design, probe)


def asks_for(
    planes: Sequence[Plane], prospects: Sequence[Prospect], price: float
) -> dict[int, Ask]:
    """By place in `planes`. The first is always asked for, the others if they may be reached."""
    asks: dict[int, Ask] = {}
    reach = 1.0
    for rise, prospect in enumerate(prospects):
        worth = price * reach * prospect.chance if rise else price
        ask, success = prospect.ask(worth)
        if rise and worth < _CHECKS + (1 - prospect.chance) * (ask.bits + ask.probe):
            break
        if ask.bits or ask.checks or ask.probe:
            asks[rise] = ask
        reach *= success
    # When a round is dear, even planes that look empty get some bits, against surprises.
    insurance = 3 * (math.sqrt(price) - math.sqrt(_DEAR))
    for rise, plane in enumerate(planes):
        ask = asks.get(rise, Ask())
        if plane.ledger.prefix + ask.bits < min(insurance, plane.ledger.size):
            asks[rise] = _ask_up_to(plane, insurance, ask.design, ask.probe, price)
    return asks
