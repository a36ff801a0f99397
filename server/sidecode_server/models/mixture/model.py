"""A fitted model, and its advice to the polar decoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sidecode_core.binning.cancellation import Search
from sidecode_core.dataset import Array
from sidecode_core.errors import InputError
from sidecode_core.header import Header
from sidecode_core.target import Promise, Target
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server import binning
from sidecode_server.models.blending import Blending
from sidecode_server.models.density import DensityModel, Mixture
from sidecode_server.models.mixture.frame import Frame
from sidecode_server.models.mixture.networks import ContextNetwork, SideNetwork
from sidecode_server.models.mixture.refining import Refiner
from sidecode_server.models.mixture.watching import Watcher
from sidecode_server.polar.advice import Advice, Forecast
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.model import Model
from sidecode_server.polar.taps import Floats
from sidecode_server.slot import Slot

_BATCH = 1 << 14
# A context network knows better than the default how far it will miss. And beside the time that it
# takes, that of a far longer list is small.
_BINNING = replace(binning.CAREFUL, search=Search(2048, 18.0, 8.0), loss=0.76, doubt=0.35)
_NEAR_BOUND = 2.0  # The factor by which a bound may differ from a rung's, and share its forecast.


def bound_of(target: Target) -> float:
    """The `max_error` whose grid is as wide."""
    return target.figure * (math.sqrt(3) if target.promise is Promise.RMSE else 1)


class Rung(NamedTuple):
    """What was found best at one bound."""

    bound: float
    forecast: Forecast


@dataclass
class Variable:
    """All that is learnt of one variable."""

    frame: Frame
    side_network: SideNetwork
    blends: bool = False  # Whether the side network tells the polar decoder anything new.
    contexts: dict[bool, ContextNetwork] = field(default_factory=dict)  # True: for the wavelet.
    rungs: list[Rung] = field(default_factory=list)

    def forget_plan(self, target: Target) -> bool:
        """Leave the planning at this target to the default. Whether there was a plan to forget."""
        before, bound = len(self.rungs), bound_of(target)
        self.rungs = [rung for rung in self.rungs if rung.bound != bound]
        return len(self.rungs) < before

    @torch.no_grad()
    def expect(self, sides: Sequence[NDArray[Any]]) -> Mixture:
        device = self.side_network.miss.device
        rows = self.frame.rows(sides).split(_BATCH)
        found = torch.cat([self.side_network(each.to(device)).cpu() for each in rows], 2)
        logits, means, log_scales = found.view(3, -1, *sides[0].shape)
        mean, deviation = self.frame.moments[0]
        with np.errstate(over="ignore"):
            means, scales = (deviation * each.numpy() for each in (means, log_scales.exp()))
            return Mixture(logits.softmax(0).numpy(), mean + means, scales)


class MixtureModel(DensityModel):
    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables

    def check(self, header: Header, sides: Sequence[Array]) -> None:
        fitted, sent = len(self.variables), 1 + len(header.message.others)
        if fitted != sent:
            raise InputError(f"the model was fitted on {fitted} variables, and {sent} are sent")
        frame = self.variables[header.variable].frame
        if frame.sides != len(sides):
            raise InputError(
                f"the model was fitted on {frame.sides} side arrays, and {len(sides)} match"
            )
        if len(frame.shape) != len(header.shape):
            raise InputError(
                f"the model was fitted on shape {frame.shape}, whose axes are not those of"
                f" {header.shape}"
            )

    def expect(self, slot: Slot) -> Mixture:
        return self.variables[slot.header.variable].expect(slot.sides)

    def advise(self, slot: Slot) -> Advice:
        return FittedAdvice(slot, self.variables[slot.header.variable])


class FittedAdvice(Blending):
    def __init__(self, slot: Slot, variable: Variable) -> None:
        super().__init__(slot, variable.expect(slot.sides) if variable.blends else None)
        self._variable = variable
        if variable.contexts:
            self.effort = replace(self.effort, binning=_BINNING)
        self._refiner: Refiner | None = None

    def forecast(self, pilot: PolarPilot, alignment: Alignment) -> Forecast | None:
        bound = bound_of(self._slot.header.target)
        rungs = sorted(self._variable.rungs, key=lambda rung: abs(rung.bound - bound))
        if rungs and bound / _NEAR_BOUND <= rungs[0].bound <= bound * _NEAR_BOUND:
            return rungs[0].forecast
        return super().forecast(pilot, alignment)

    def begin(self, model: Model, lattice: Lattice, unit: float) -> None:
        super().begin(model, lattice, unit)
        if network := self._variable.contexts.get(lattice.front_end == FrontEnd.WAVELET):
            watcher = Watcher(self._variable.frame, self._slot, model.fields, lattice, unit)
            self._refiner = Refiner(network, watcher, self._slot.present)
            model.watch = self._refiner.watch

    def learn(self, values: Floats, last: bool) -> None:
        super().learn(values, last)
        if self._refiner and not last:
            self._refiner.learn(values)
