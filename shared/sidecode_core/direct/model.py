"""Codes an array of integers in C order, each from a mean and a scale that are learned.

The weights hold for a run of values, so that the encoder, which has them all, works across SIMD
lanes. The decoder takes the same sums in the same order, one value at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct import regression, residuals, runs, tables
from sidecode_core.direct.ranges import Bytes, Decoding, State, Stream
from sidecode_core.direct.regression import YOUTH, Doubles
from sidecode_core.direct.residuals import RECENT, Singles
from sidecode_core.direct.stencils import Table, stencil
from sidecode_core.jit import bare_kernel

Mask = NDArray[np.bool_]


class Effort(NamedTuple):
    taps: int  # The neighbours that give the mean.
    probes: int  # Those whose errors give the scale.
    patience: int  # A grown fit learns from one value in this many.


class Model:
    """What is learned along one stream. It may code several arrays in turn."""

    def __init__(self, stream: Stream, effort: Effort, hints: int = 0, scale: float = 1) -> None:
        """`scale` is the size of error to expect at first."""
        self._stream, self._effort = stream, effort
        self._table = tables.blank()
        self._run = residuals.blank_run(scale)
        self._notes = residuals.blank_notes()
        sizes = effort.probes + hints
        self._scale_fit = regression.blank(1, np.array([0.5 / (sizes or 1)] * sizes + [0.45, 0]))
        self._scale_age = np.zeros(1, np.int64)

    def code(
        self,
        integers: NDArray[np.int32],
        smooth: bool,
        gaps: Mask | None = None,
        hints: Sequence[Singles] = (),
    ) -> Singles:
        """Reads or fills `integers`, but for their gaps, and returns the sizes of the errors.

        `smooth` values are predicted as changes from their nearest neighbour, by a fit for each
        kind of border. Others are predicted from zero, by one fit.
        """
        stream, (taps, probes, patience) = self._stream, self._effort
        planes = np.empty((2 + len(hints), *integers.shape), np.float32)  # Values, errors, hints.
        planes[0] = integers
        for plane, hint in enumerate(hints, start=2):
            planes[plane] = hint
        near = stencil(integers.shape, taps, probes, len(hints))
        stream.state = _code(
            stream.state,
            stream.data,
            stream.decoding,
            self._table,
            self._run,
            self._notes,
            integers.ravel(),
            np.zeros(0, np.bool_) if gaps is None else gaps.ravel(),
            planes.ravel(),
            *near,
            smooth,
            regression.blank(len(near.taps) if smooth else 1, np.zeros(taps + 1)),
            self._scale_fit,
            self._scale_age,
            np.zeros((2, len(near.taps)), np.int64),
            patience,
        )
        errors: Singles = planes[1]
        return errors


@bare_kernel
def _code(
    state: State,
    data: Bytes,
    decoding: Decoding,
    table: tables.Tables,
    run: Singles,
    notes: residuals.Notes,
    integers: NDArray[np.int32],
    gaps: Mask,
    planes: Singles,
    of_row: Table,
    widths: Table,
    anchors: Table,
    taps: Table,
    probes: Table,
    smooth: bool,
    mean_fits: Doubles,
    scale_fit: Doubles,
    scale_age: Table,
    clocks: Table,
    patience: int,
) -> State:
    ages, waits = clocks[0], clocks[1]  # A fit's examples so far, and the values until its next.
    size, start = integers.size, int(np.int64(0))  # For a literal, numba compiles callees twice.
    for stretch in range(of_row.size * widths.size):
        kind = of_row[stretch // widths.size] + stretch % widths.size
        fit, anchor = kind * smooth, anchors[kind] * smooth
        end = start + widths[stretch % widths.size]
        while start < end:
            if gaps.size and gaps[start]:
                planes[start] = planes[start + anchor] if anchor else 0
                planes[size + start] = run[RECENT, 0]
                start += 1
                continue
            count = min(end - start, 1 + ages[fit] // 8, residuals.LONGEST_RUN)
            for place in range(count if gaps.size else 0):
                if gaps[start + place]:
                    count = place
                    break

            batch = 1 if decoding else count
            for first in range(0, count, batch):
                last = first + batch
                runs.predict_means(
                    planes, start, taps, kind, anchor, mean_fits, fit, run, first, last
                )
                if not decoding:
                    runs.record(integers, planes, start, run, first, last)
                runs.predict_scales(planes, start, probes, kind, scale_fit, run, first, last)
                state = residuals.code(
                    state, data, decoding, table, integers, start, run, notes, first, last
                )
                if decoding:
                    runs.record(integers, planes, start, run, first, last)

            while waits[fit] < count:
                ages[fit] += 1
                scale_age[0] += 1
                at, place = start + waits[fit], waits[fit]
                runs.teach_mean(planes, at, size, taps, kind, mean_fits, fit, run, place, ages[fit])
                runs.teach_scale(
                    planes, at, size, probes, kind, scale_fit, run, place, scale_age[0]
                )
                waits[fit] += min(1 + ages[fit] // YOUTH, patience)
            waits[fit] -= count
            run[RECENT, 0] = run[RECENT, count]
            start += count
    return state
