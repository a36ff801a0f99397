"""The model with its fields and beliefs on the GPU. Learning, from samples, stays on the host."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sidecode_core.cosets import Coset
from sidecode_core.gpu.runtime import download, empty, write
from sidecode_server.beliefs import Beliefs
from sidecode_server.gpu import prediction
from sidecode_server.gpu.beliefs import DeviceBeliefs
from sidecode_server.gpu.fields import DeviceFields
from sidecode_server.polar.context import BRIEF_INPUTS
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.model import Lesson, Model
from sidecode_server.polar.predictors import Predictors
from sidecode_server.polar.schedule import Part, Step
from sidecode_server.polar.taps import Floats, Places


class _Share(NamedTuple):
    """A part's places in its step, where all the gaps come after all the values."""

    part: Part
    live: Places
    values: range
    gaps: range


class DeviceModel(Model):
    """For an effort that is not thorough, and has no hidden units."""

    fields: DeviceFields

    def __init__(self, fields: Fields, predictors: Predictors, effort: Effort) -> None:
        super().__init__(DeviceFields(fields), predictors, effort)
        size = math.prod(fields.shape)
        self._places, self._values = empty(size, np.int32), empty(size, np.float32)
        self._mixtures = empty((size, 3, effort.components), np.float32)
        self._found = empty((size, 2), np.float32)
        self._layer = empty((BRIEF_INPUTS, 3 * effort.components), np.float32)
        self._shares: list[_Share] = []

    def begin(self, base: Sequence[Coset], values: Floats) -> None:
        super().begin(base, values)
        self.fields.move_to_device()

    def learn(self, values: Floats, width: float) -> None:
        super().learn(values, width)
        if self._plateau and self.fields.on_device:  # No kernel predicts one.
            self.fields.move_to_host()

    def predict(self, step: Step, width: float) -> tuple[Places, Beliefs]:
        if not self.fields.on_device:
            return super().predict(step, width)
        fields, lives, gaps = self.fields, [], []
        for part in step:
            places = part.coset.places(fields.shape)
            coded = fields.coded(places)
            lives.append(places[coded])
            gaps.append(places[:0] if isinstance(coded, slice) else places[~coded])
        every, ends = np.concatenate(lives + gaps), np.cumsum([0, *map(len, lives + gaps)]).tolist()
        spans = list(map(range, ends, ends[1:]))
        self._shares = list(map(_Share, step, lives, spans, spans[len(step) :]))
        write(self._places, every)
        write(self._layer, self._network.as_one_layer())
        for part, _, *both in self._shares:
            each = self._lineage.pass_of(part.layout)
            taps = fields.load(each.stencil.taps, each.factors)
            for span in both:
                prediction.predict.launch(
                    len(span), fields.resident, fields.lengths, fields.table, taps, self._places,
                    span.start, span.stop, float(each.scale), self._layer, width, self._mixtures,
                )  # fmt: skip
        return every[: ends[len(step)]], DeviceBeliefs(self._mixtures, ends[len(step)])

    @contextmanager
    def _recording(self, values: Floats, width: float) -> Iterator[list[Lesson]]:
        if not self.fields.on_device:
            with super()._recording(values, width) as lessons:
                yield lessons
            return
        write(self._values, values)
        prediction.look_back.launch(
            values.size, self._mixtures, self._values, values.size, width, self._found
        )
        sizes, deviations = download(self._found, values.size).T
        owns = [slice(share.values.start, share.values.stop) for share in self._shares]
        pairs = list(zip(self._shares, owns, strict=True))
        yield [Lesson(each.part, each.live, values[own], deviations[own]) for each, own in pairs]
        for share, own in pairs:
            usual = float(sizes[own].mean()) if share.values else 0.0
            for span, size in ((share.values, usual), (share.gaps, 0.0)):
                prediction.record.launch(
                    len(span), self.fields.resident, self._places, self._mixtures, self._values,
                    span.start, span.stop, size, width,
                )  # fmt: skip
