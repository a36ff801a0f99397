"""A deviation for each value, as an encoder network gives. The server learns only a typical one."""

import math
from typing import Any

import numpy as np

from sidecode_core.chunks import Shape
from sidecode_core.errors import InputError
from sidecode_core.race.candidates import CELL_WIDTHS
from sidecode_core.race.cells import Floats

_WIDEST_IN_CELLS = 2.0  # In units. The search reaches 7 such deviations.
_MOST_CROWDED = 32  # A cell's arrivals then run out with a chance under 1e-7.


def split_noise(keywords: Any, shape: Shape) -> tuple[Any, Floats | None]:
    """Where `noise` is an array: the keywords with one figure in its place, and the array."""
    noise = keywords.get("noise")
    if hasattr(noise, "detach"):  # A torch tensor.
        noise = noise.detach().cpu().double().numpy()
        keywords = keywords | {"noise": noise if noise.ndim else noise.item()}
    if not isinstance(noise, list | tuple) and not getattr(noise, "ndim", 0):
        return keywords, None
    try:
        given = np.asarray(noise, np.float64)
        deviations = np.broadcast_to(given, shape)
    except (TypeError, ValueError):
        raise InputError(f"noise must be a number, or numbers that broadcast to {shape}") from None
    if not ((given > 0) & (given < math.inf)).all():
        raise InputError("every deviation in noise must be a positive number")
    if keywords.get("fuse") or keywords.get("paper"):
        raise InputError("fuse and paper need one noise for all values: the server must know it")

    figure = math.exp(np.log(given).mean()) if given.size else 1.0
    if keywords.get("candidates"):
        return keywords | {"noise": figure}, deviations
    figure = max(figure, given.max(initial=0) / _WIDEST_IN_CELLS)
    return keywords | {"noise": figure, "block": keywords.get("block") or 1}, deviations


def by_width(errors: Floats, deviations: Floats | None) -> list[Floats]:
    """Each over its deviation: all, then each octave's, lest the wide hide a few narrow ones."""
    if deviations is None:
        return [errors]
    errors, octaves = errors / deviations, np.frexp(deviations)[1]
    return [errors, *(errors[octaves == octave] for octave in np.unique(octaves))]


def check_cells(deviations: Floats) -> None:
    """(blocks, block), in units. A narrow noise must wait for many of a cell's arrivals."""
    width = CELL_WIDTHS[deviations.shape[1] - 1]
    crowding = np.log(width / math.sqrt(2 * math.pi) / deviations).clip(0).sum(axis=1)
    if (crowding > math.log(_MOST_CROWDED)).any():
        raise InputError(
            "the deviations in noise differ too much for cells: use a block of 1, independent"
            " candidates, or send the narrow and the wide values apart"
        )
