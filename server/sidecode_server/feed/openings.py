"""The `Open` of a feed, and those of its frames, which may not ask for more than it did."""

from sidecode_core.errors import LimitError, ProtocolError
from sidecode_core.feed import frames
from sidecode_core.manifest import Manifest
from sidecode_core.target import Promise
from sidecode_core.v1.transfer_pb2 import Dtype, Open, Up

_FARTHEST_ROW = 1 << 62


def checked(opening: Open) -> Open:
    if opening.dtype or opening.shape or opening.others or opening.WhichOneof("pairing"):
        raise ProtocolError("a feed's opening has no variables: they come with its frames")
    if opening.feed.after > _FARTHEST_ROW:
        raise ProtocolError("a feed's opening claims more rows than an array can have")
    Manifest(_merged(opening, Open(dtype=Dtype.INT8, shape=[1], lossless=True)))
    return opening


def of_small_frame(opening: Open, first: Up, last: Manifest | None) -> Manifest:
    """What the frame does not restate is as in the `last`."""
    if not (rows := first.frame.rows or (last and last.headers[0].shape[0])):
        raise ProtocolError("the first frame must give its rows")
    if first.HasField("open") or last is None:
        layout = first.open
        if {field.name for field, _ in layout.ListFields()} - set(frames.LAYOUT_FIELDS):
            raise ProtocolError("a frame may restate only its variables")
        message = _merged(opening, layout)
        for variable in frames.variables(message):
            variable.shape.insert(0, rows)
    else:
        message = _merged(last.message)
        for variable in frames.variables(message):
            variable.shape[0] = rows
    manifest = Manifest(message)
    if message.model or any(it.target.promise is Promise.NOISE for it in manifest.headers):
        raise ProtocolError("a frame with noise or a model must be sent whole")
    if not frames.is_small(manifest) or len(first.labels) > frames.MOST_LABEL_BYTES:
        raise LimitError("a frame of this size must be sent whole")
    return manifest


def check_transfer(opening: Open, frame: Open) -> None:
    """A token is checked against the feed's opening alone."""
    # A model's predictions would give away earlier rows, to a token that may only write.
    past = () if opening.model else frames.PAST_SIDES
    if (
        (frame.name, frame.model) != (opening.name, opening.model)
        or not {*frame.sides} <= {*opening.sides, *past}
        or frame.HasField("race") > opening.HasField("race")
        or frame.predict > opening.predict
        or frame.WhichOneof("pairing")
    ):
        raise ProtocolError("a frame's transfer asks for what the feed's opening did not")
    lengths = {tuple(variable.shape[:1]) for variable in frames.variables(frame)}
    if len(lengths) > 1 or lengths & {(), (0,)}:
        raise ProtocolError("a frame's variables must have the same rows, and at least one")


def _merged(*parts: Open) -> Open:
    whole = Open()
    for part in parts:
        whole.MergeFrom(part)
    return whole
