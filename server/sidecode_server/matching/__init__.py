"""Side data, brought into the shape of a source variable by their labels.

Tables meet by timestamp and fields by coordinates. Axes without labels meet by position.
"""

import itertools
import math

import numpy as np

from sidecode_core import limits
from sidecode_core.chunks import Shape
from sidecode_core.dataset import Array, Dataset, Labels, Variable
from sidecode_core.errors import InputError
from sidecode_server.matching import keys
from sidecode_server.matching.offers import rank_offers
from sidecode_server.matching.pairing import Frame, index_of
from sidecode_server.matching.view import View

_FEW_VIEWS, _MANY_VIEWS = 8, 1024
_VALUES_TO_WEIGH = 1 << 26
_LEAST_COST = 1 << 15  # In values: a view takes time to weigh, however small it is.


def match(
    shape: Shape, labels: Labels | None, variable: int, side: Dataset, most: int = _FEW_VIEWS
) -> list[Array]:
    """Lazy views of the side's variables, the likeliest to help first; empty if none matches.

    They hold physical values, with NaN in gaps and where nothing matches.
    """
    if labels is None and side.labels is None:
        if side.arrays[0].shape != shape:
            raise InputError(f"its shape is {side.arrays[0].shape}, and the source's is {shape}")
        return [side.arrays[0]]
    ours = labels.measured[variable] if labels else Variable("", ("",) * len(shape))
    source = Frame(ours.dims, shape, index_of(labels))
    views = (
        View(shape, offer.array, offer.variable, places)
        for offer in rank_offers(ours, source, labels, side)
        for places in offer.fits
    )
    return list(itertools.islice(views, most))


def room(shape: Shape, variables: int) -> int:
    """How many views a decoder that picks among them can afford, for each of so many variables."""
    cost = max(min(math.prod(shape), limits.CHUNK_VALUES), _LEAST_COST) * variables
    return min(max(_VALUES_TO_WEIGH // cost, _FEW_VIEWS), _MANY_VIEWS)


def row_at(side: Dataset, moment: np.datetime64) -> int | None:
    """The side's row nearest to `moment`, unless that falls outside it or in a long gap."""
    index = index_of(side.labels)
    for at, key in enumerate(index.keys):
        if side.labels and (key.name, key.dims) == (keys.TIME, (side.labels.first_dim,)):
            places = index.ruler(at).find(keys.seconds(np.array([moment], "M8[us]")))
            return int(places.nearest[0]) if places.found[0] else None
    return None
