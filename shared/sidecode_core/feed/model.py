"""The direct coder's model, with a second fit for each place of a row.

A feed visits the same places again and again, so it can learn how each differs from the rest: a
coast, a valley, one sensor among many.
"""

from typing import NamedTuple

import numpy as np

from sidecode_core.direct import regression, residuals, runs, tables
from sidecode_core.direct.model import Mask
from sidecode_core.direct.ranges import Bytes, Decoding, State
from sidecode_core.direct.regression import FEATURES, WEIGHTS, YOUTH, Doubles
from sidecode_core.direct.residuals import ANCHOR, CHANGE, RECENT, SCALE, Singles
from sidecode_core.direct.stencils import Stencil, Table
from sidecode_core.jit import bare_kernel
from sidecode_core.lattice.grid import Integers

PROBES = 12
_OWN_RIDGE = 24.0
_SOLVES_EVERY, _FADES_EVERY, _USUAL_OVER = 8, 64, 64  # In a place's examples.


class Learned(NamedTuple):
    table: tables.Tables
    run: Singles  # Of one value.
    notes: residuals.Notes
    scale_fit: Doubles
    border_fits: Doubles  # For the mean, by kind of border.
    place_fits: Doubles  # For what those miss.
    usual_errors: Singles  # At each place: the scale's one hint.
    border_ages: Table  # Their examples so far. The last is the scale's.
    place_ages: Table


def blank(kinds: int, taps: int, places: int, own_taps: int) -> Learned:
    return Learned(
        tables.blank(),
        residuals.blank_run(1),
        residuals.blank_notes(),
        regression.blank(1, np.array([0.5 / PROBES] * PROBES + [0, 0.45, 0])),
        regression.blank(kinds, np.zeros(taps + 1)),
        regression.blank(places, np.zeros(own_taps + 1)),
        np.zeros(places, np.float32),
        np.zeros(kinds + 1, np.int64),
        np.zeros(places, np.int64),
    )


@bare_kernel
def code(
    state: State,
    data: Bytes,
    decoding: Decoding,
    integers: Integers,
    gaps: Mask,
    planes: Singles,
    near: Stencil,
    learned: Learned,
) -> State:
    """`gaps` has only the new values. `integers` and each plane have the past before them."""
    table, run, notes, scale_fit, border_fits, place_fits, usual_errors, _, _ = learned
    of_row, widths, anchors, taps, probes = near
    size, start = integers.size, integers.size - gaps.size
    first, last = int(np.int64(0)), int(np.int64(1))  # For literals, numba compiles callees twice.
    end = start
    for stretch in range(of_row.size * widths.size):
        kind = of_row[stretch // widths.size] + stretch % widths.size
        anchor, width = anchors[kind], widths[stretch % widths.size]
        end += width
        for at in range(end - width, end):
            if gaps[at - start]:
                planes[at], planes[size + at] = planes[at + anchor], run[RECENT, 0]
                continue
            place = at % usual_errors.size
            runs.predict_means(planes, at, taps, kind, anchor, border_fits, kind, run, first, last)
            shared = np.float64(run[ANCHOR, 0]) + run[CHANGE, 0]
            run[CHANGE, 0] += _own_change(planes, at, taps[kind], shared, place_fits[place])
            planes[2 * size + at] = usual_errors[place]
            runs.predict_scales(planes, at, probes, kind, scale_fit, run, first, last)
            state = residuals.code(
                state, data, decoding, table, integers, at, run, notes, first, last
            )
            runs.record(integers, planes, at, run, first, last)

            age = _teach_place(learned, place, planes[at] - shared, np.float64(planes[size + at]))
            ages = learned.border_ages
            if ages[kind] < YOUTH or (age + place) % 2 == 0:
                ages[kind] += 1
                ages[-1] += 1
                runs.teach_mean(
                    planes, at, size, taps, kind, border_fits, kind, run, first, ages[kind]
                )
                runs.teach_scale(planes, at, size, probes, kind, scale_fit, run, first, ages[-1])
            run[RECENT, 0] = run[RECENT, 1]
    return state


@bare_kernel
def _own_change(planes: Singles, at: int, taps: Table, mean: float, fit: Doubles) -> np.float32:
    """It leaves its features in the place's fit: the nearest taps less `mean`, and 1."""
    fit[FEATURES, -1], change = 1.0, fit[WEIGHTS, -1]
    for tap in range(fit.shape[1] - 1):
        fit[FEATURES, tap] = planes[at + taps[tap]] - mean if taps[tap] else 0.0
        change += fit[FEATURES, tap] * fit[WEIGHTS, tap]
    return np.float32(change if abs(change) < 2.0**25 else 0.0)


@bare_kernel
def _teach_place(learned: Learned, place: int, miss: float, error: float) -> int:
    """Returns the place's age."""
    learned.place_ages[place] += 1
    age: int = learned.place_ages[place]
    trust = runs.trust(np.float64(learned.run[SCALE, 0]), error)
    regression.observe(learned.place_fits, place, miss, trust)
    if age % _SOLVES_EVERY == 0:
        regression.solve(learned.place_fits, place, _OWN_RIDGE, age * (age % _FADES_EVERY == 0))
    learned.usual_errors[place] += (error - learned.usual_errors[place]) / min(age, _USUAL_OVER)
    return age
