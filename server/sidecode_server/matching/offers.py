"""The side's variables that fit a source variable, the likeliest to help first."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sidecode_core import dtypes
from sidecode_core.dataset import Array, Dataset, Labels, Variable
from sidecode_server.matching.pairing import Frame, index_of, pair
from sidecode_server.matching.ruler import Places

_MAX_RANKED_OFFERS = 400
_MIN_RANKED_OFFERS = 32
_MAX_COMPARISONS = 1 << 13  # Over all the source's variables.
_MAX_DESCRIPTION_LENGTH = 200


class Offer(NamedTuple):
    variable: Variable
    array: Array
    fits: list[list[Places]]  # As from `pair`; never empty.
    words: frozenset[str]


def rank_offers(
    variable: Variable, source: Frame, labels: Labels | None, side: Dataset
) -> Iterator[Offer]:
    """Yield the namesake of `variable`, then those described in the same words, then the rest.

    `labels` are the source's. The offers are found once for all its variables of one shape, so
    that the work for each does not grow with the side's variable count.
    """
    key = source.dims, source.shape, side
    if key not in source.known.offers:
        source.known.offers[key] = _find_offers(source, labels, side)
    offers: dict[str, Offer] = source.known.offers[key]
    if namesake := offers.get(variable.name):
        yield namesake
    others = (offer for offer in offers.values() if offer is not namesake)
    words = _get_words(variable)
    affordable_count = _MAX_COMPARISONS // (len(labels.measured) if labels else 1)
    ranked_count = min(max(affordable_count, _MIN_RANKED_OFFERS), _MAX_RANKED_OFFERS)
    yield from sorted(
        itertools.islice(others, ranked_count),
        key=lambda offer: (offer.variable.values is not None, -len(words & offer.words)),
    )
    yield from others


def _find_offers(source: Frame, labels: Labels | None, side: Dataset) -> dict[str, Offer]:
    side_index = index_of(side.labels)
    return {
        variable.name: Offer(variable, array, fits, _get_words(variable))
        for variable, array in _list_numeric_variables(side, labels)
        if (fits := pair(source, Frame(variable.dims, array.shape, side_index)))
    }


def _list_numeric_variables(
    side: Dataset, source: Labels | None
) -> Iterator[tuple[Variable, Array]]:
    """Yield the side's arrays, then its numeric labels that are not keys, such as a counter."""
    if side.labels is None:
        yield Variable("", ("",) * len(side.arrays[0].shape)), side.arrays[0]
        return
    yield from zip(side.labels.measured, side.arrays, strict=True)
    dims = {variable.dims for variable in side.labels.measured}
    source_variables = source.variables if source else ()
    source_labels = {variable.name for variable in source_variables if variable.values is not None}
    for variable in side.labels.variables:
        is_key = variable.coordinate or variable.name in source_labels or variable.dims not in dims
        if variable.values is not None and dtypes.is_real(variable.values.dtype) and not is_key:
            yield variable, variable.values


def _get_words(variable: Variable) -> frozenset[str]:
    texts = (variable.attrs.get(key, "") for key in ("standard_name", "long_name", "units"))
    description = " ".join(map(str, (variable.name, *texts))).lower()[:_MAX_DESCRIPTION_LENGTH]
    return frozenset(re.findall(r"[a-z]+|\d+", description))
