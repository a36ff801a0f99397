"""The race's options."""

import math
from typing import Any, TypedDict

import numpy as np

from sidecode_core.chunks import Shape
from sidecode_core.errors import InputError
from sidecode_core.race import settings as rules
from sidecode_core.target import Promise, Target
from sidecode_core.v1.race_pb2 import RaceSettings

_DEFAULT_BLOCK = 3


class RaceKeywords(TypedDict, total=False):
    block: int | None
    candidates: int | None
    bins: int | None
    feedback: str | None
    retransmit: str | int | None
    fuse: bool
    paper: bool


def race_settings(
    keywords: RaceKeywords, codec: str, target: Target, dtype: np.dtype[Any], shape: Shape = ()
) -> RaceSettings | None:
    """None where the race is not the codec."""
    options: dict[str, Any] = {key: keywords.get(key) for key in RaceKeywords.__annotations__}
    options = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    needs_race = [*(["noise"] if target.promise is Promise.NOISE else []), *options]
    if needs_race and codec not in ("auto", "race"):
        raise InputError(f"{needs_race[0]} needs the race, not the {codec} codec")
    if not needs_race and codec != "race":
        return None

    paper = bool(options.get("paper"))
    alone = paper or "candidates" in options  # The candidates needed grow fast with the block.
    settings = RaceSettings(
        fuse=bool(options.get("fuse")) or (paper and target.promise is Promise.NOISE)
    )
    row = math.prod(shape[1:])  # A model of rows scores candidates for whole ones.
    by_row = "candidates" in options and keywords.get("model") and 0 < row <= rules.LARGEST_BLOCK
    usual = row if by_row else 1 if alone else _DEFAULT_BLOCK
    settings.block = _count("block", options.get("block", usual), 32)
    if alone:
        published = 1 << 12 + 3 * min(settings.block, 5)  # 2^15 for one value, 2^27 for five.
        settings.candidates = _count("candidates", options.get("candidates", published), 64)
    if "bins" in options:
        settings.bins = _count("bins", options["bins"], 64)
    _set_feedback(settings, options.get("feedback", "msb"))
    if "retransmit" in options or (paper and not settings.no_feedback):
        _set_retransmit(settings, options.get("retransmit", "all"))
    rules.check(settings, target, dtype)
    return settings


def _set_feedback(settings: RaceSettings, feedback: object) -> None:
    kind, _, bits = str(feedback).partition(":")
    if kind == "hash" and bits.isdecimal():
        settings.hash_bits = _count("the hash's bits", int(bits), 32)
    elif feedback == "none":
        settings.no_feedback = True
    elif feedback != "msb":
        raise InputError(f"feedback must be msb, hash:BITS or none, not {feedback!r}")


def _set_retransmit(settings: RaceSettings, retransmit: object) -> None:
    if retransmit == "all":
        settings.retransmit_all = True
    elif str(retransmit).isdecimal():
        settings.retransmit_bins = _count("retransmit", int(str(retransmit)), 64)
    elif retransmit != "more":
        raise InputError(f"retransmit must be more, all or a number of bins, not {retransmit!r}")
    elif settings.no_feedback:
        raise InputError(rules.NOTHING_TO_RETRANSMIT)


def _count(option: str, number: object, field_bits: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or number < 1:
        raise InputError(f"{option} must be a positive whole number, not {number!r}")
    if number >> field_bits:
        raise InputError(f"{option} cannot be as large as {number:,}")
    return number
