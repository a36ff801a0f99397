"""The server's answer to the pilot: the direct coder, or binning with one of the front ends."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from sidecode_core.limits import FRAMING_BYTES, ROUNDS_PER_WAVE
from sidecode_core.pilot import least_offer
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_core.v1.polar_pb2 import PolarPilot
from sidecode_server.polar import subbands
from sidecode_server.polar.advice import Forecast
from sidecode_server.polar.alignment import Alignment
from sidecode_server.polar.effort import Effort
from sidecode_server.polar.levels import Levels
from sidecode_server.polar.subbands import Subbands
from sidecode_server.slot import Slot

# With fewer, the margins on each request cost more than a step saves.
_ROUNDS_PER_STEP, _ROUNDS_PER_WAVELET_STEP = 1.8, 2.5
_LEAST_ROUNDS_PER_STEP = 1.5
_LEAST_EVIDENCE = 8.0  # Twice the log likelihood ratio, for side data against none.
_GAIN_REALISED = 0.75  # Decoded neighbours explain the rest of what the side data seems to.
_FIXED_BYTES = 100  # The base, and the first lessons of the model.
_STEP_BYTES = 1.5 * FRAMING_BYTES  # About every other step needs a second try.
_HASTE = 120  # Over the square of the rounds: what their scarcity adds to a value's first two bits.
_SHAPING_SAVES = 0.15  # Bits a value.
_FORECAST_PATIENCE = 2  # A forecast has allowed for coarse levels that cost far more than the fine.
_BYTES_PER_DELAY = 1200  # A fitted model has little to learn, so its bands take fewer steps.
_MOST_CHANNELS, _LEAST_PER_CHANNEL = 8, 4096


@dataclass(frozen=True)
class Plan:
    wavelet: bool
    shaped: bool
    levels: Levels
    rounds: int
    direct_bits: float  # Infinite if the sender insists on binning.
    most_delay: int = subbands.MOST_DELAY

    def is_failing(self, values: int, bits: int, missing: int) -> bool:
        """Whether, after a step of so many values and bits, the direct coder is the cheaper way."""
        # Finer levels cost less, but seldom under a third as much. Finer bands may cost nothing.
        telling = not self.wavelet and values > max(missing / 32, 256)
        return telling and bits / values * missing / 3 > self.direct_bits

    def schedule(self, lattice: Lattice) -> Levels | Subbands:
        if not self.wavelet:
            return self.levels
        delay = min(
            max(int(self.rounds / _ROUNDS_PER_WAVELET_STEP) - subbands.PARTS, 0),
            self.most_delay,
        )
        return Subbands(self.levels.shape, lattice, delay)


def make_plan(
    slot: Slot, pilot: PolarPilot, alignment: Alignment, effort: Effort, forecast: Forecast | None
) -> Plan | None:
    """None where the direct coder is expected to do better. Rates are in bits a value."""
    rounds = slot.rounds_left - 2
    channel_axis = _channel_axis(slot)
    levels = Levels(slot.shape, channel_axis, hurried=effort.hurried and channel_axis is None)
    if _count(levels) * _ROUNDS_PER_STEP > rounds:
        levels = replace(levels, hurried=True)

    gain, per_byte = alignment.gain(), 8 / max(slot.present, 1)
    rounding_rate = wavelet_rate = math.inf
    if pilot.HasField("rounding_bytes") and _count(levels) * _LEAST_ROUNDS_PER_STEP <= rounds:
        rounding_rate = _with_gain(pilot.rounding_bytes * per_byte, gain, effort)
        rounding_rate -= min(_SHAPING_SAVES * pilot.can_shape, rounding_rate / 5)
    if pilot.HasField("wavelet_bytes"):
        # Side data leaves a whiter residual, on which the wavelet has less to compact.
        whitening = 1.03 + 0.12 * min(gain, 3)
        wavelet_rate = _with_gain(pilot.wavelet_bytes * per_byte, gain, effort) * whitening
    rate, wavelet = min(rounding_rate, wavelet_rate), wavelet_rate < rounding_rate
    if rate == math.inf:
        return None

    direct_bytes, step_bytes = least_offer(pilot), _STEP_BYTES * _count(levels)
    # The pilot mixes the channels, and so understates what their steps earn.
    fixed_bytes = _FIXED_BYTES + (step_bytes if channel_axis is None else step_bytes / 2)
    if forecast and (wavelet_rate if forecast.wavelet else rounding_rate) < math.inf:
        rate, wavelet = forecast.share * direct_bytes * per_byte, forecast.wavelet
        rate += min(rate, 2) * _HASTE * max(rounds**-2 - ROUNDS_PER_WAVE**-2, 0)
        if pilot.must_bin or rate / per_byte + fixed_bytes / 2 < direct_bytes:
            levels = replace(levels, order=forecast.order)
            woven = replace(levels, weave=forecast.weave)
            levels = woven if _count(woven) * _ROUNDS_PER_STEP <= rounds else levels
            direct_bits = math.inf if pilot.must_bin else _FORECAST_PATIENCE * 8 * direct_bytes
            shaped = pilot.can_shape and not wavelet
            delay = min(direct_bytes // _BYTES_PER_DELAY, subbands.MOST_DELAY)
            return Plan(wavelet, shaped, levels, rounds, direct_bits, delay)
        return None
    shaped = pilot.can_shape and not wavelet
    side_helps = 2 * math.log(2) * gain * pilot.count > _LEAST_EVIDENCE
    if pilot.must_bin:  # Even so, noise is not to grow past its raw size.
        compressible = direct_bytes < 0.8 * slot.present * slot.header.dtype.itemsize
        return (
            Plan(wavelet, shaped, levels, rounds, math.inf) if side_helps or compressible else None
        )
    rate += min(rate, 1) * effort.overhead + min(rate, 2) * _HASTE / rounds**2
    rate += 0 if wavelet else _lost_bits(pilot, alignment)
    pays = rate / per_byte + fixed_bytes < direct_bytes and (side_helps or shaped)
    return Plan(wavelet, shaped, levels, rounds, 8 * direct_bytes) if pays else None


def _with_gain(rate: float, gain: float, effort: Effort) -> float:
    """The rate once the misses shrink by `gain` bits. At low rates it shrinks with them."""
    bits = _GAIN_REALISED * gain + effort.lead * min(gain / 0.1, 1)
    return math.log2(1 + (2 ** min(rate, 64) - 1) / 2**bits)


def _lost_bits(pilot: PolarPilot, alignment: Alignment) -> float:
    """Of the direct coder's lead, what the model will not find: repeats, odd levels, pure tones."""
    if np.median(np.abs(alignment.misses)) < 0.4:  # The side may be better than the pilot can show.
        return 0.0
    lead = pilot.lead / 8
    return max(0.13 * (lead - 0.3), lead - 3.5, 0.0)  # Real fields reach 3, by their axes' scales.


@functools.lru_cache(maxsize=64)
def _count(levels: Levels) -> int:
    return sum(1 for _ in levels.steps(None))


def _channel_axis(slot: Slot) -> int | None:
    """A short axis whose entries are worth a model each: variables of a table, or colours."""
    lengths = [length if length > 1 else math.inf for length in slot.shape]
    axis = lengths.index(min(lengths))
    if lengths[axis] > _MOST_CHANNELS or math.prod(slot.shape) / lengths[axis] < _LEAST_PER_CHANNEL:
        return None
    if sum(length > 1 for length in slot.shape) == 2:
        return axis
    if not slot.sides:
        return None
    # Elsewhere it is worth it only if, in the side data, they change together from place to place.
    rows = np.moveaxis(slot.sides[0], axis, 0)[:, :: max(slot.present // 50_000, 1)]
    rows = rows.reshape(len(rows), -1)
    agreement = np.sign(rows[:, 1:] > rows[:, :-1], dtype=np.int8) - (rows[:, 1:] < rows[:, :-1])
    return axis if np.mean(agreement[1:] * agreement[:-1]) > 0.4 else None
