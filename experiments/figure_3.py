"""Figure 3: the chance of a match without feedback, against the rate, N and the block's size."""

import math
from itertools import product

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.distributions import Normal

from experiments import gaussian, grid, plots
from experiments.study import Row, Study, complement, select, share_of
from sidecode import bounds
from sidecode.simulation import Race

_NOISES = (0.01, 0.001)
_BINS = (1, 2, 4, 8, 16, 32)
_BLOCK_NOISE = 0.01
_BLOCK_BITS = {1: (1, 2, 3), 2: (1, 2, 3, 4, 6), 3: (2, 3, 5, 7, 9)}


def measure(study: Study) -> Row:
    sizes = (2**6, 2**8) if study.small else (2**9, 2**12, 2**15)
    by_candidates = [
        row
        for seed, (noise, candidates) in enumerate(product(_NOISES, sizes))
        for row in _one_value(noise, candidates, study.count(3000, 100), seed)
    ]
    by_block = []
    for block, lengths in _BLOCK_BITS.items():
        source, side = gaussian.pair((study.count(2000, 10), block), seed=block)
        for bits in lengths:
            match = gaussian.matches(source, side, _BLOCK_NOISE, 2**bits)
            by_block.append({"block": block, "bits": bits / block, "match": match})
    for row in select(grid.searched(study, 5, "none"), noise=_BLOCK_NOISE):
        by_block.append(
            {"block": 5, "bits": row["paper_bits"][0], "match": complement(row["wrong"])}
        )
    return {"by_candidates": by_candidates, "by_block": by_block}


def _one_value(noise: float, candidates: int, count: int, seed: int) -> list[Row]:
    source, side = (torch.tensor(each).float() for each in gaussian.pair((count,), seed))
    race = Race(Normal(0.0, math.sqrt(1 + noise)), seed)
    sent = race.run(Normal(source, math.sqrt(noise)), candidates=candidates)
    belief = Normal(gaussian.SHRINK * side, math.sqrt(gaussian.POSTERIOR_VARIANCE + noise))
    information = gaussian.information(noise, 100_000, seed)
    rows = []
    for bins in _BINS:
        found = race.match(race.encode(sent, bins=bins), belief)
        rows.append(
            {
                "noise": noise,
                "candidates": candidates,
                "bits": math.log2(bins),
                "match": share_of((found.indices == sent.indices).numpy()),
                "proposition_2": 1 - bounds.binned_mismatch(information, bins),
            }
        )
    return rows


def draw(results: Row, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    sizes = np.unique(plots.columns(results["by_candidates"])["candidates"])
    for colour, noise in enumerate(_NOISES):
        for line, size in zip(("-.", "--", "-"), sizes, strict=False):
            rows = plots.columns(select(results["by_candidates"], noise=noise, candidates=size))
            style = {"color": f"C{colour}", "linestyle": line}
            label = f"noise {noise}, N = {size:,}"
            plots.intervals(left, rows["bits"], rows["match"], label=label, **style)
        label = f"noise {noise}, Proposition 2"
        left.plot(rows["bits"], rows["proposition_2"], f"C{colour}:", label=label)
    plots.finish(left, "Figure 3: one value a block", "Bits a value", "Matching probability")
    for block in (*_BLOCK_BITS, 5):
        rows = plots.columns(select(results["by_block"], block=block))
        plots.intervals(right, rows["bits"], rows["match"], label=f"{block} a block")
    plots.finish(right, f"Longer blocks, noise {_BLOCK_NOISE}", "Bits a value", "")
