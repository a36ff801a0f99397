"""The race on the GPU, against the paper's rule in torch there, and against one core."""

import math
import time
from typing import Any

import literal
import numpy as np

import sidecode

_BLOCKS = 200
_CELL_VALUES = 1 << 18
_CHUNK_DEPTHS = (16, 20, 22, 24, 26, 27)


def measure() -> dict[str, float]:
    baseline = {depth: literal.seconds_per_block(1 << depth) for depth in _CHUNK_DEPTHS}
    tuned = min(baseline, key=baseline.__getitem__)
    published = {
        "noise": math.sqrt(literal.NOISE_VARIANCE),
        "model": f"gaussian:1,{literal.SIDE_VARIANCE}",
        "paper": True,
        "candidates": literal.CANDIDATES,
        "bins": literal.BINS,
    }
    ours = _seconds(_BLOCKS * literal.AXES, device="cuda", **published) / _BLOCKS
    cpu, gpu = (_seconds(_CELL_VALUES, device=each, rmse=0.06) for each in ("cpu", "cuda"))
    return {
        "race_speedup": baseline[tuned] / ours,
        "race_seconds_per_block": ours,
        "race_baseline_seconds_per_block": baseline[tuned],
        "race_baseline_chunk": 1 << tuned,
        "race_speedup_over_chunks_of_65536": baseline[16] / ours,
        "race_cells_speedup_over_one_core": cpu / gpu,
    }


def _seconds(values: int, **options: Any) -> float:
    """For both ends of a whole transfer: the best of three."""
    source, noise = np.random.default_rng(0).normal(size=(2, values))
    side, times = source + math.sqrt(literal.SIDE_VARIANCE) * noise, []
    for seed in range(3):
        began = time.perf_counter()
        _, report = sidecode.trial(
            source, side, codec="race", block=literal.AXES, seed=seed, **options
        )
        times.append(time.perf_counter() - began)
        assert (report.codec, report.verified) == ("race", True)
    return min(times)
