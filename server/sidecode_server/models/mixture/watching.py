"""Turning what the default model predicts into examples for the context network."""

import numpy as np
import torch
from numpy.typing import NDArray

from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_server.models.mixture.frame import Frame
from sidecode_server.models.mixture.guises import PLAIN, Guise
from sidecode_server.models.mixture.networks import COMPONENTS, Examples
from sidecode_server.models.mixture.view import View
from sidecode_server.polar import context
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.hindsight import outline
from sidecode_server.polar.model import Batch
from sidecode_server.polar.taps import Floats, Places
from sidecode_server.slot import Slot

_NO_PLATEAU = np.array([0, 0, 1], np.float32)[:, None, None]
_LEAST_WEIGHT = np.float32(1e-12)
_LARGEST_FEATURE = 1e3
_KEPT = 1 << 16  # About the most examples of a step that are worth their memory.


def widths(frame: Frame, bands: bool) -> tuple[int, int]:
    """How many of the features are taps, and how many clues."""
    taps, clues = View.widths(frame, bands)
    return taps, clues + context.INPUTS + 1 + PLAIN.clues(frame).size


class Watcher:
    """It watches a step being predicted, batch by batch, and is then told the step's values."""

    def __init__(
        self,
        frame: Frame,
        slot: Slot,
        fields: Fields,
        lattice: Lattice,
        unit: float,
        guise: Guise = PLAIN,
    ) -> None:
        self._frame, self._header, self._guise = frame, slot.header, guise
        self._box = slot.header.boxes[slot.index]
        self._view = View(frame, fields, slot.sides, lattice, unit)
        self._kept: list[Examples] = []
        self._indices: list[NDArray[np.int64]] = []  # Of those, among the step's values.
        self._expected: list[tuple[Places, Floats, float]] = []  # Places, centres and their unit.
        self._count = 0

    def watch(self, batch: Batch) -> Examples | None:
        """Of the places that are not gaps. Until it is told better, each value is taken for 0."""
        coded = batch.coded
        places, mixtures = batch.places[coded], batch.mixtures[..., coded]
        if not places.size:
            return None
        if not self._count:
            self._view.refresh()
        smooth = mixtures[:, : COMPONENTS - 1].copy()
        smooth[0] = (smooth[0] + _LEAST_WEIGHT) / (smooth[0] + _LEAST_WEIGHT).sum(0)
        centres, scales = outline(smooth)
        if mixtures.shape[1] < COMPONENTS:
            mixtures = np.hstack((mixtures, np.broadcast_to(_NO_PLATEAU, (3, 1, places.size))))
        weights, means, spreads = mixtures
        seen = self._view.look(batch.layout, places, centres * batch.width, scales * batch.width)
        spikes = np.log(weights[-1] + 1e-3) / 3
        guises = self._guise.clues(self._frame)[:, None].repeat(places.size, 1)
        features = np.vstack((*seen, batch.inputs[:, coded], spikes, guises))
        base = np.stack((np.log(weights + _LEAST_WEIGHT), means - centres, np.log(spreads)))
        positions = self._frame.locate(self._header.shape, self._box, places)
        positions *= self._guise.keeps_positions(self._frame)
        features.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=features)
        rows = torch.from_numpy(features).bfloat16().T  # Half the memory, and precise enough.
        others = (positions, base.transpose(2, 0, 1), scales, -centres)
        examples = Examples(rows, *map(torch.from_numpy, others))

        every = batch.step_size // _KEPT | 1
        self._kept.append(Examples(*(each.contiguous() for each in examples.thinned(every))))
        self._indices.append(self._count + np.arange(0, places.size, every))
        self._expected.append((places, centres, batch.width))
        self._count += places.size
        return examples

    def lesson(self, values: Floats) -> Examples:
        """The examples that it kept of the step."""
        examples, indices = joined(self._kept), np.concatenate(self._indices)
        places, centres, (width, *_) = zip(*self._expected, strict=True)
        self._view.note(np.concatenate(places), width * (values - np.concatenate(centres)))
        self._kept, self._indices, self._expected, self._count = [], [], [], 0
        examples.values.add_(torch.from_numpy(values[indices]))
        return examples


def joined(several: list[Examples]) -> Examples:
    return Examples(*map(torch.cat, zip(*several, strict=True)))
