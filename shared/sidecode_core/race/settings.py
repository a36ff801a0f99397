"""What the race's settings may be. Both ends check them."""

from typing import Any

import numpy as np

from sidecode_core import dtypes
from sidecode_core.errors import InputError, LimitError
from sidecode_core.target import Promise, Target
from sidecode_core.v1.race_pb2 import RaceSettings

LARGEST_BLOCK = 8
MOST_CANDIDATES = 1 << 40
LONGEST_HASH = 60
SAFE_HASH = 40  # From here on, collisions are rare enough to be left to the digest.
MOST_SEARCHED = 1 << 32  # Independent candidates that the server's first guesses at a chunk score.
NOTHING_TO_RETRANSMIT = "without feedback nothing is retransmitted: drop one of the two options"


def check(settings: RaceSettings, target: Target, dtype: np.dtype[Any]) -> None:
    if target.promise not in (Promise.RMSE, Promise.NOISE):
        raise InputError(f"the race cannot promise {target.promise}: use rmse or noise")
    if target.promise is Promise.NOISE and not dtypes.is_float(dtype):
        raise InputError(f"noise needs an array of floats, not {dtype}")
    _check_range("block", settings.block, 1, LARGEST_BLOCK)
    if settings.candidates:
        _check_range("candidates", settings.candidates, 2, MOST_CANDIDATES)
    if settings.HasField("hash_bits"):
        _check_range("the hash's bits", settings.hash_bits, 1, LONGEST_HASH)
    if settings.bins:
        _check_radix("bins", settings.bins, settings)
    if settings.HasField("retransmit_bins"):
        _check_radix("retransmit", settings.retransmit_bins, settings)
    if settings.no_feedback and settings.WhichOneof("retransmit"):
        raise InputError(NOTHING_TO_RETRANSMIT)
    if settings.fuse and target.promise is not Promise.NOISE:
        raise InputError("fuse goes with noise: under rmse the server fuses wherever it can check")


def check_work(settings: RaceSettings, values: int) -> None:
    """Where the server plans the bins, it keeps within the limit by itself."""
    blocks = -(-values // settings.block)
    if settings.bins and blocks * (settings.candidates // settings.bins) > MOST_SEARCHED:
        raise LimitError(
            f"{blocks:,} blocks of {settings.candidates:,} candidates in {settings.bins:,} bins are"
            f" past the limit of {MOST_SEARCHED:,} searched in a chunk: use more bins"
        )


def may_differ(settings: RaceSettings) -> bool:
    """Whether the two ends can settle on different candidates by design."""
    return (
        settings.no_feedback or settings.retransmit_bins > 0 or 0 < settings.hash_bits < SAFE_HASH
    )


def _check_radix(option: str, radix: int, settings: RaceSettings) -> None:
    _check_range(option, radix, 1, settings.candidates or MOST_CANDIDATES)
    if not settings.candidates and radix.bit_count() != 1:
        raise InputError(f"{option} must be a power of two unless candidates is given, not {radix}")


def _check_range(option: str, number: int, least: int, most: int) -> None:
    if not least <= number <= most:
        raise InputError(f"{option} must be from {least} to {most:,}, not {number:,}")
