"""The baseline for the race: the paper's rule in plain torch, which scores every candidate.

The source is N(0, 1), the side is the source plus N(0, 0.01), and the noise's variance is 0.005.
"""

import math
import time

import torch

AXES, CANDIDATES, BINS = 5, 1 << 27, 256
SIDE_VARIANCE, NOISE_VARIANCE = 0.01, 0.005


def winner(seed: int, mean: torch.Tensor, variance: float, chunk: int, bin: int | None) -> int:
    """Among all the candidates, or among those of one bin."""
    stream = torch.Generator(mean.device).manual_seed(seed)
    prior = 1 + NOISE_VARIANCE
    offset, step = (0, 1) if bin is None else (bin, BINS)
    leaders = []
    for _ in range(CANDIDATES // chunk):
        points = torch.randn(chunk, AXES, generator=stream, device=mean.device) * math.sqrt(prior)
        times = torch.empty(chunk, device=mean.device).exponential_(generator=stream)
        common = times.log() - points.square().sum(1) / (2 * prior)
        misses = (points[offset::step] - mean).square().sum(1)
        leaders.append((common[offset::step] + misses / (2 * variance)).min(0))
    best = int(torch.stack([score for score, _ in leaders]).argmin())
    return best * chunk + offset + step * int(leaders[best].indices)


def seconds_per_block(chunk: int, device: str = "cuda") -> float:
    """To encode and decode a block, drawing `chunk` candidates at a time: the best of three."""
    shrink, times = 1 / (1 + SIDE_VARIANCE), []
    for seed in range(3):
        source = torch.randn(AXES, device=device)
        side = source + math.sqrt(SIDE_VARIANCE) * torch.randn(AXES, device=device)
        began = time.perf_counter()
        sent = winner(seed, source, NOISE_VARIANCE, chunk, None)
        winner(seed, shrink * side, NOISE_VARIANCE + 1 - shrink, chunk, sent % BINS)
        times.append(time.perf_counter() - began)
    return min(times)
