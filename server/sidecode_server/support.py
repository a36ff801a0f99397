"""What a transfer is decoded against: its model, and side arrays laid over each variable."""

from dataclasses import dataclass, field

from sidecode_core.dataset import Array, Dataset, Labels
from sidecode_core.errors import InputError, UnknownNameError
from sidecode_core.header import Header
from sidecode_core.manifest import Manifest
from sidecode_core.target import Promise
from sidecode_server.holdings import Holdings
from sidecode_server.joint.model import JointModel, foreign
from sidecode_server.matching import match, room
from sidecode_server.models.base import DecoderModel, is_closed_form
from sidecode_server.picked_rows import PickedRows, without_axes


@dataclass
class Support:
    model: DecoderModel | None = None
    sides: list[list[Array]] = field(default_factory=list)  # A list for each variable.
    unused_sides: int = 0  # As in `Down`.


def gather(manifest: Manifest, labels: Labels | None, holdings: Holdings) -> Support:
    support = Support(find_model(manifest, holdings), [[] for _ in manifest.headers])
    first = manifest.headers[0]
    if first.target.promise is Promise.JOINT and not isinstance(support.model, JointModel):
        raise foreign(first)
    by_row = support.model is not None and support.model.by_row
    if manifest.message.predict and labels and any(it.is_packed for it in labels.measured):
        raise InputError("a model predicts from plain numbers, and these are packed: unpack them")
    rows = manifest.side_rows()
    for at, name in enumerate(manifest.sides):
        try:
            side = holdings.dataset(name)
            if support.model and by_row:
                side = Dataset(support.model.row_arrays(side, support.sides[0]))
            if rows is not None:  # They take the place of its labels.
                picked = {place: PickedRows(it, rows) for place, it in enumerate(side.arrays)}
                side = without_axes(side, picked)
            found = [
                _paired(header, side) if by_row else _matched(header, labels, side)
                for header in manifest.headers
            ]
        except UnknownNameError:
            if name not in manifest.optional_sides:
                raise
            found = [[] for _ in manifest.headers]
        except InputError as mismatch:
            raise type(mismatch)(f"side array {name!r}: {mismatch}") from None
        support.unused_sides |= (not any(found)) << at
        for arrays, more in zip(support.sides, found, strict=True):
            arrays += more
    if support.model:
        for header, arrays in zip(manifest.headers, support.sides, strict=True):
            support.model.check(header, arrays)
    return support


def find_model(manifest: Manifest, holdings: Holdings) -> DecoderModel | None:
    """None for the default, and for a closed form, which the race makes itself."""
    name = manifest.message.model
    if is_closed_form(name) and not manifest.message.HasField("race"):
        raise InputError(f"the model {name[:80]!r} serves only the race")
    return holdings.model(name) if name and not is_closed_form(name) else None


def _matched(header: Header, labels: Labels | None, side: Dataset) -> list[Array]:
    if header.races or header.message.model:
        return match(header.shape, labels, header.variable, side)
    # The default polar decoder picks the best of many, so any column may help.
    views = room(header.shape, (1 + len(header.message.others)) * len(header.message.sides))
    return match(header.shape, labels, header.variable, side, views)


def _paired(header: Header, side: Dataset) -> list[Array]:
    if not header.has_whole_rows:
        raise InputError(f"this model pairs rows, and those of shape {header.shape} are too large")
    for array in side.arrays:
        if array.shape[:1] != header.shape[:1]:
            raise InputError(
                f"its shape is {array.shape}, but the source has {header.shape[0]:,} rows: "
                "say with `rows` which they belong to"
            )
    return list(side.arrays)
