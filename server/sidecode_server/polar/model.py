"""The default model of the polar codec, which learns all that it knows during the transfer.

Three stages predict a value. The guide filters the side arrays. Its pass's regression corrects
that from the decoded neighbours. A small network then turns the result into a mixture, whose
width, tails and skew follow the neighbourhood.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.cosets import Coset, coded_places
from sidecode_server.beliefs import Beliefs
from sidecode_server.polar import context
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.hindsight import hindsight, outline
from sidecode_server.polar.lineage import Lineage
from sidecode_server.polar.network import Examples, Network
from sidecode_server.polar.passes import Pass, Prediction
from sidecode_server.polar.plateau import Plateau
from sidecode_server.polar.predictors import Predictors
from sidecode_server.polar.schedule import Layout, Part, Step
from sidecode_server.polar.taps import Floats, Places

_BATCH = 8192  # Places whose taps stay in the cache.


class _Predicted(NamedTuple):
    part: Part
    places: Places  # Gaps included: they take their predictions as their values.
    outlines: Floats  # The centre and the spread of each mixture.


class Batch(NamedTuple):
    """Some places of a step, gaps included, as they have just been predicted."""

    layout: Layout
    places: Places
    coded: NDArray[np.bool_] | slice  # Those that are not gaps.
    inputs: Floats  # The network's.
    mixtures: Floats  # Weights, means and scales, in units of `width`. A watcher may change them.
    width: float
    step_size: int


class Lesson(NamedTuple):
    """A part of a step, once it is decoded. Its gaps are left out."""

    part: Part
    places: Places
    values: Floats
    deviations: Floats


class Model:
    """Values are in lattice units. Where a step's grid has another `width`, beliefs are in that."""

    def __init__(self, fields: Fields, predictors: Predictors, effort: Effort) -> None:
        self.fields = fields
        self.missing = fields.coded_count  # Values that it has not been given yet.
        self.watch: Callable[[Batch], object] = lambda batch: None
        self._effort = effort
        self._lineage = Lineage(fields, predictors, effort)
        self._survey = context.Survey(fields, predictors) if effort.thorough else None
        self._network = Network(context.INPUTS if self._survey else context.BRIEF_INPUTS, effort)
        self._plateau: Plateau | None = None
        self._predicted: list[_Predicted] = []

    def begin(self, base: Sequence[Coset], values: Floats) -> None:
        """Take the first grid of each channel, which came without binning."""
        fields = self.fields
        places = coded_places(base, fields.shape, fields.gaps)
        for channel, coset in enumerate(base):
            everywhere = coset.places(fields.shape)
            own = np.isin(places, everywhere)
            self._lineage.begin(channel, coset, places[own], values[own])
            fields.flat[Field.SURPRISE, everywhere] = -1
        fields.record(places, values, np.ones_like(values), np.zeros_like(values))
        if places.size > 8:
            misses = np.abs(fields.flat[Field.RESIDUAL, places])
            self._lineage.first_scale = float(misses.mean()) + 0.2
        self._took(values)

    def predict(self, step: Step, width: float) -> tuple[Places, Beliefs]:
        """The step's places that are not gaps, and what it expects there."""
        places = [part.coset.places(self.fields.shape) for part in step]
        every = np.concatenate(places)
        coded = self.fields.coded(every)
        will_learn = every[coded].size < self.missing
        smooth = self._effort.components
        mixtures = np.empty((3, smooth + bool(self._plateau), every.size), np.float32)
        self._predicted, start = [], 0
        for part, end in zip(step, np.cumsum([own.size for own in places]), strict=True):
            each = self._lineage.pass_of(part.layout)
            for at in range(start, end, _BATCH):
                batch = slice(at, min(at + _BATCH, end))
                inputs, linear = self._inputs(each, every[batch])
                means, scales = linear.means / width, linear.scales / width
                self._network.predict(inputs, means, scales, out=mixtures[:, :smooth, batch])
                if self._plateau:
                    features = self._plateau.features(each, linear, inputs)
                    self._plateau.predict(features, out=mixtures[..., batch])
                where = every[batch], self.fields.coded(every[batch])
                seen = Batch(part.layout, *where, inputs, mixtures[..., batch], width, every.size)
                self.watch(seen)
            if will_learn:
                outlines = outline(mixtures[..., start:end])
                self._predicted.append(_Predicted(part, every[start:end], outlines))
            start = end
        return every[coded], Beliefs(*np.ascontiguousarray(mixtures[..., coded]))

    def learn(self, values: Floats, width: float) -> None:
        """Take the values that were last predicted."""
        thinning = values.size // (3 * self._effort.samples) | 1
        examples = []
        with self._recording(values, width) as lessons:
            last = lessons[-1].part
            if not self._plateau and not last.layout.is_band:
                self._plateau = Plateau.among(values)
            for part, live, own, deviations in lessons:
                each = self._lineage.pass_of(part.layout)
                if self._plateau and live.size:
                    few = slice(None, None, values.size // Plateau.LESSON | 1)
                    inputs, linear = self._inputs(each, live[few].copy())
                    self._plateau.show(self._plateau.features(each, linear, inputs), own[few])
                    off = own != self._plateau.level
                    live, own, deviations = live[off], own[off], deviations[off]
                if live.size:
                    few = slice(None, None, live.size // self._effort.samples | 1)
                    if not each.has_learnt:
                        doubts = deviations[few].astype(np.float64)
                        self._lineage.teach(each, live[few].copy(), own[few], doubts, width)
                    # The network is shown the pass as it now stands, as it will next see it.
                    inputs, linear = self._inputs(each, live[::thinning].copy())
                    misses = (own[::thinning] - linear.means) / width
                    examples.append(Examples(inputs, misses, linear.scales / width))
        self._took(values)
        if self._plateau:
            self._plateau.learn()
        if examples:
            worth = self._worth(last.within_band, values.size)
            self._network.learn(examples, self._effort.epochs * worth)

    @contextmanager
    def _recording(self, values: Floats, width: float) -> Iterator[list[Lesson]]:
        """It records only at the end: values of one step must not be each other's neighbours."""
        lessons, records, taken = [], [], 0
        for part, places, outlines in self._predicted:
            coded = self.fields.coded(places)
            live = places[coded]
            own, taken = values[taken : taken + live.size], taken + live.size
            seen = hindsight(outlines, coded, own, width)
            lessons.append(Lesson(part, live, own, seen.deviations[coded]))
            records.append((places, seen.values, seen.surprises, seen.misses))
        yield lessons
        for record in records:
            self.fields.record(*record)

    def _took(self, values: Floats) -> None:
        self.missing -= values.size
        if self._survey:
            self._survey.update(values)

    def _worth(self, coset: Coset, count: int) -> float:
        """For about how many values a lesson will serve. Scouts teach most, and leftovers least."""
        return min(count * coset.every / (4 if coset.skip else 1), self.missing)

    def _inputs(self, each: Pass, places: Places) -> tuple[Floats, Prediction]:
        """The network's inputs, and what the linear model expects."""
        prediction = each.predict(places)
        if self._survey:
            return self._survey.inputs(each, places, prediction), prediction
        return context.brief(prediction), prediction
