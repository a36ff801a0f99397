"""Choosing the way to send at one target, by real transfers of past values."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sidecode_core.limits import MAX_VALUES
from sidecode_core.target import Target
from sidecode_server.models.mixture.frame import Frame
from sidecode_server.models.mixture.history import Excerpt
from sidecode_server.models.mixture.model import Variable
from sidecode_server.models.mixture.rehearsal import Rehearsal, Send
from sidecode_server.polar.advice import Forecast
from sidecode_server.polar.levels import Order

FIXED_BYTES = 400  # What any transfer by binning costs, however small. The planner allows for it.
_WORTH_BLENDING = 0.97
_NEAR_ORDER = 1.05
# A network saves more without the wavelet, whose nudges it cannot predict.
_WITHIN_REACH = 1.25
# A short excerpt flatters a network, as the default has little time to learn.
_SAVING_REALISED = 0.8
_WORTH_SPLITTING = 2000  # The bytes of a pass that repay two more steps.


class Audition(NamedTuple):
    way: Forecast
    sent_bytes: float  # Infinite if the transfer went another way.
    ideal_bytes: float
    direct_bytes: float


class Auditions:
    """On an excerpt of past values, and without a context network."""

    def __init__(self, variable: Variable, excerpt: Excerpt, target: Target, send: Send) -> None:
        self.target = target
        self._variable, self._excerpt, self._send = variable, excerpt, send
        self.finalists: list[Audition] = []

    def hold(self, settles_blending: bool) -> None:
        """It leaves a finalist for each front end that may prove the best, with its network."""
        variable, rounding = self._variable, Forecast(wavelet=False, share=0)
        free = self._hear(rounding, variable)
        if settles_blending:
            blended = self._hear(rounding, replace(variable, blends=True))
            if blended.sent_bytes < _WORTH_BLENDING * free.sent_bytes:
                variable.blends, free = True, blended
        best = self._in_order(free)
        wavelet = self._hear(Forecast(wavelet=True, share=0), variable)
        if best.sent_bytes < _WITHIN_REACH * wavelet.sent_bytes:
            weave = math.ceil(_WORTH_SPLITTING * self._excerpt[0].size / best.sent_bytes)
            self.finalists.append(best._replace(way=best.way._replace(weave=weave)))
        if wavelet.sent_bytes < best.sent_bytes:
            self.finalists.append(wavelet)

    def winner(self, unseen: Excerpt) -> Forecast:
        """Once the networks are trained. Only values that they have not seen show their worth."""
        return min((self._forecast(it, unseen) for it in self.finalists), key=lambda it: it.share)

    def _in_order(self, free: Audition) -> Audition:
        """The best order of axes is fixed, since a network learns one order best.

        But if no axis can be taken first at little cost, the best order moves with the data.
        """
        orders = _orders(self._variable.frame)
        rivals = [self._hear(free.way._replace(order=it), self._variable) for it in orders]
        if any(it.sent_bytes < _NEAR_ORDER * free.sent_bytes for it in rivals):
            return min(free, *rivals, key=lambda it: it.sent_bytes)
        return free._replace(way=free.way._replace(order=()))

    def _forecast(self, finalist: Audition, unseen: Excerpt) -> Forecast:
        # However few they are, the same levels are woven.
        weave = math.ceil(finalist.way.weave * unseen[0].size / self._excerpt[0].size)
        aided, unaided = (
            self._hear(finalist.way._replace(weave=weave), variable, unseen).ideal_bytes + 1
            for variable in (self._variable, replace(self._variable, contexts={}))
        )
        saved = _SAVING_REALISED * (1 - aided / unaided) * finalist.ideal_bytes
        growing = max(finalist.sent_bytes - saved - FIXED_BYTES, 1)
        return finalist.way._replace(share=growing / finalist.direct_bytes)

    def _hear(self, way: Forecast, variable: Variable, excerpt: Excerpt | None = None) -> Audition:
        rehearsal = Rehearsal(variable, way, records=False)
        sent = self._send(*(excerpt or self._excerpt), self.target, rehearsal)
        if not rehearsal.took_place:
            return Audition(way, math.inf, 0, 0)
        way = way._replace(order=tuple(rehearsal.levels))
        return Audition(way, sent, rehearsal.ideal_bytes, rehearsal.direct_bytes)


def _orders(frame: Frame) -> list[Order]:
    """Each long axis before the others."""
    axes = np.flatnonzero(frame.long_axes)
    firsts = (np.where(np.arange(len(frame.shape)) == axis, 1, MAX_VALUES) for axis in axes)
    return [(tuple(strides.tolist()),) for strides in firsts] if len(axes) > 1 else []
