"""What a caller asks for, checked before any work is done."""

import os
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from sidecode import ranges, targets
from sidecode.formats.choice import Choice
from sidecode.race.deviations import split_noise
from sidecode.race.options import RaceKeywords, race_settings
from sidecode.report import VariableBound
from sidecode_core import chunks, dtypes, limits, verbatim
from sidecode_core.dataset import Dataset
from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.header import check_name, dtype_code
from sidecode_core.manifest import Manifest
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import FrontEnd
from sidecode_core.v1.transfer_pb2 import Open, Variable

if TYPE_CHECKING:
    from sidecode.joint import JointQuantizer

Names = str | Sequence[str] | None

CODECS = ("auto", "race", "polar", "direct")
_FRONT_ENDS = {None: None, "rounding": FrontEnd.ROUNDING, "wavelet": FrontEnd.WAVELET}
# Those whose values are not checked one by one.
_KINDS: dict[str, tuple[Any, str]] = {
    "fill": (Real, "a number"),
    **dict.fromkeys(
        ("lossless", "lossy_integers", "replace", "fuse", "paper", "predict"),
        (bool, "True or False"),
    ),
    **dict.fromkeys(("name", "model", "front_end"), (str, "text")),
    **dict.fromkeys(("trace", "progress"), (Callable, "a function")),
}


class Keywords(RaceKeywords, TypedDict, total=False):
    """The options of `send` and `trial`. None means the default."""

    max_error: targets.Figures | None
    rmse: targets.Figures | None
    noise: targets.Figures | ArrayLike | None
    lossless: bool
    lossy_integers: bool
    quantizer: "JointQuantizer | str | os.PathLike[str] | None"
    name: str | None
    replace: bool
    transfer_id: str | None
    columns: Sequence[str] | None
    optional_side: Names
    rows: int | ArrayLike | None
    codec: Literal["auto", "race", "polar", "direct"] | None
    front_end: Literal["rounding", "wavelet"] | None
    model: Any  # A name on the server; in a trial, the model itself.
    predict: bool
    max_rounds: int | None
    fill: float | None
    seed: int | None
    device: Literal["auto", "cpu", "cuda"] | None
    trace: Callable[[str], None] | None
    progress: Callable[[int, int], None] | None  # Told the values stored, and those in all.


@dataclass(frozen=True)
class Request:
    """The manifest that goes to the server, and the options that stay with the sender."""

    manifest: Manifest
    codec: str
    front_end: FrontEnd.ValueType | None  # None: whichever costs less.
    fills: list[ranges.Fills]  # For each variable.
    variables: tuple[VariableBound, ...]  # These two are for the report.
    lossy_integers_saving: int
    deviations: NDArray[np.float64] | None  # Of the noise on each value, where they differ.
    quantizer: "JointQuantizer | None"
    may_be_repeat: bool
    device: Device
    trace: Callable[[str], None] | None
    progress: Callable[[int, int], None] | None


def make_request(
    values: NDArray[Any] | Dataset,
    sides: Sequence[str],
    previous: Request | None = None,
    /,
    **keywords: Unpack[Keywords],
) -> Request:
    """`previous` is that of a feed's last batch: a batch too short to tell keeps its roles."""
    dataset = values if isinstance(values, Dataset) else Dataset([values])
    keywords, deviations = split_noise(_checked(keywords), dataset.arrays[0].shape)
    if deviations is not None and len(dataset.arrays) > 1:
        raise InputError("noise for each value needs one array, not several variables")
    if deviations is not None and dataset.labels:
        deviations = deviations / dataset.labels.scales[0]  # In the stored unit, as the target is.
    codec, front_end = keywords.get("codec") or "auto", keywords.get("front_end")
    if codec not in CODECS:
        raise InputError(f"codec must be one of {', '.join(CODECS)}, not {codec!r}")
    if front_end not in _FRONT_ENDS:
        raise InputError(f"front_end must be rounding or wavelet, not {front_end!r}")
    quantizer = _quantizer(keywords.get("quantizer"))
    if quantizer is not None:
        from sidecode.joint.tables import check_features

        check_features(dataset, quantizer)
    options = _parse_target_options(keywords, previous)
    # A detected fill goes exactly, so under noise it must not be a measurement.
    fills = ranges.find_fills(dataset, keywords.get("fill"), strict=options.scope.is_noise)
    assignment = targets.assign_targets(dataset, fills, options)

    message = _opening(dataset, sides, keywords, deviations)
    message.predict |= quantizer is not None and quantizer.codebook_.predicts
    can_race = options.promise in (Promise.RMSE, Promise.NOISE)
    for at, target in enumerate(assignment.targets):
        array = dataset.arrays[at]
        variable: Open | Variable = message.others.add() if at else message
        variable.dtype = dtype_code(array.dtype)
        variable.big_endian = dtypes.is_big_endian(array.dtype)
        variable.shape[:] = array.shape
        is_flag = target.promise in (Promise.LOSSLESS, Promise.JOINT)
        setattr(variable, target.promise, True if is_flag else target.figure)
        if can_race and target.promise is Promise.LOSSLESS:
            continue  # An exact variable goes by another codec.
        if settings := race_settings(keywords, codec, target, array.dtype, array.shape):
            message.race.CopyFrom(settings)
    if front_end and message.HasField("race"):
        raise InputError("the race has no front_end")
    return Request(
        manifest=Manifest(message, dataset.labels.pack() if dataset.labels else b""),
        codec=codec,
        front_end=_FRONT_ENDS[front_end],
        fills=fills,
        variables=assignment.variables,
        lossy_integers_saving=assignment.lossy_integers_saving,
        deviations=deviations,
        quantizer=quantizer,
        may_be_repeat=keywords.get("transfer_id") is not None and not message.max_rounds,
        device=Device.named(keywords.get("device") or Device.AUTO),
        trace=keywords.get("trace"),
        progress=keywords.get("progress"),
    )


def apply_layout_options(dataset: Dataset, keywords: Keywords) -> Dataset:
    """Return `dataset` with all that the target applies to among its arrays.

    A reader cannot know the target: NAME=E, noise or a quantizer may take in one of its labels.
    """
    options = _parse_target_options(_checked(keywords))
    if (quantizer := _quantizer(keywords.get("quantizer"))) is None:
        dataset = targets.carry_measurements(dataset, options)
        return ranges.record_fill_option(dataset, keywords.get("fill"))
    from sidecode.joint.tables import choose_features

    return choose_features(dataset, quantizer, options.scope.columns)


def _parse_target_options(
    keywords: Keywords, previous: Request | None = None
) -> targets.TargetOptions:
    return targets.TargetOptions.parse(
        {it: keywords.get("quantizer" if it is Promise.JOINT else it) for it in Promise},
        Choice.of(keywords.get("columns"), growing=False).columns,
        bool(keywords.get("lossy_integers")),
        previous.variables if previous else (),
    )


def names(given: Names, option: str) -> list[str]:
    listed = [given] if isinstance(given, str) else () if given is None else given
    if not isinstance(listed, Sequence) or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{option} takes the names of arrays that the server holds, not values")
    return list(listed)


def _opening(
    dataset: Dataset, sides: Sequence[str], keywords: Keywords, deviations: NDArray[Any] | None
) -> Open:
    """All but the variables and the codec."""
    transfer_id = _transfer_id(dataset, keywords, deviations)
    name, optional = keywords.get("name"), names(keywords.get("optional_side"), "optional_side")
    sides = [*sides, *(side for side in optional if side not in sides)]
    for text in (name, keywords.get("model") or None, *sides):
        if text is not None:
            check_name(text)  # Before protobuf, which has its own error for what is not UTF-8.
    message = Open(
        version=limits.PROTOCOL_VERSION,
        id=transfer_id,
        name=f"{transfer_id:016x}"[:10] if name is None else name,
        sides=sides,
        optional_sides=sum(
            (side in optional) << at for at, side in enumerate(sides[: limits.MAX_SIDES])
        ),
        replace=bool(keywords.get("replace")),
        seed=_whole("seed", keywords.get("seed"), range(1 << 64)),
        max_rounds=_whole("max_rounds", keywords.get("max_rounds"), range(1, 1 << 32)) or 0,
        model=keywords.get("model") or "",
        predict=bool(keywords.get("predict")),
        fill=None if (fill := keywords.get("fill")) is None else float(fill),
    )
    if (rows := keywords.get("rows")) is not None:
        _pair_rows(message, rows, dataset.arrays[0].shape)
    return message


def _pair_rows(message: Open, given: int | ArrayLike, shape: chunks.Shape) -> None:
    rows = np.asarray(given)
    if rows.dtype.kind in "iu" or not rows.size:
        rows = rows.astype(np.int64)  # In a narrower type, 0 would follow the largest row.
    if rows.dtype != np.int64 or rows.shape not in ((), shape[:1]) or (rows < 0).any():
        raise InputError("rows must be the first side row, or a side row for each of the source's")
    if rows.size and (not rows.ndim or (np.diff(rows) == 1).all()):
        message.first_row = int(rows.flat[0])
    else:
        message.rows = verbatim.pack(rows)


def _checked(keywords: Keywords) -> Keywords:
    """With numpy's scalars as Python's."""
    checked = {}
    for option, given in keywords.items():
        if option not in Keywords.__annotations__:
            raise InputError(f"unknown option {option!r}")
        is_scalar = isinstance(given, np.generic | np.ndarray) and not given.ndim
        checked[option] = value = np.asarray(given).item() if is_scalar else given
        kind, wanted = _KINDS.get(option, (object, ""))
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{option} must be {wanted}, not {type(value).__name__}")
        if kind is Real and isinstance(value, int) and abs(value) > sys.float_info.max:
            raise InputError(f"{option} is too large for any dtype")
    return cast("Keywords", checked)


def _quantizer(given: object) -> "JointQuantizer | None":
    if given is None:
        return None
    from sidecode.joint import JointQuantizer

    if isinstance(given, str | os.PathLike):
        return JointQuantizer.load(given)
    if not isinstance(given, JointQuantizer):
        raise InputError(f"a {type(given).__name__} is not a JointQuantizer, or the file of one")
    return given


def _transfer_id(dataset: Dataset, keywords: Keywords, deviations: NDArray[Any] | None) -> int:
    """A caller's key is bound to the values, so that other values never pass for a repeat."""
    if (key := keywords.get("transfer_id")) is None:
        return secrets.randbits(64)
    arrays = [*dataset.arrays, *(() if deviations is None else (deviations,))]
    return fingerprint(Dataset(arrays), repr((key, keywords.get("fill"))))


def fingerprint(dataset: Dataset, salt: str = "") -> int:
    digest = xxhash.xxh3_64(salt.encode() + (dataset.labels.pack() if dataset.labels else b""))
    for array in dataset.arrays:
        for box in chunks.cut(array.shape, limits.CHUNK_VALUES):
            digest.update(np.ascontiguousarray(array[box]).reshape(-1).view(np.uint8).data)
    return digest.intdigest()


def _whole(option: str, number: int | None, allowed: range) -> int | None:
    if number is None:
        return None
    if not isinstance(number, int) or number not in allowed:
        raise InputError(
            f"{option} must be a whole number from {allowed[0]} to {allowed[-1]}, not {number!r}"
        )
    return number
