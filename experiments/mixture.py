"""Figures 7 and 8: two far modes, where ordered random coding fails and this race does not.

X is N(±512, 1), and the target is N(X, 1): its distortion has mean 1 and variance 2.
"""

import math

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor
from torch.distributions import Normal

from experiments import plots
from experiments.study import Row, Study, mean, select, share_of
from sidecode.simulation import Race

_MODES = torch.tensor([512.0, -512.0], dtype=torch.float64)
_DEVIATION = math.sqrt(2)  # Of Y within a mode.
_SIZES = (2, 4, 8, 12, 16, 24, 32, 64, 128)
_SOURCES, _SHAPE_CANDIDATES = (512.58, -511.23), 512
_EDGES = np.linspace(-4, 4, 33)
_OURS, _ORDERED = "This race", "Ordered random coding"


def measure(study: Study) -> Row:
    generator = torch.Generator().manual_seed(0)
    count, by_size, shapes = study.count(2**18, 2000), [], []
    for size in _SIZES:
        source = torch.normal(_random_modes((count,), generator), 1.0, generator=generator)
        for scheme, (samples, ranks) in (
            (_OURS, _ours(source, size, seed=size)),
            (_ORDERED, _ordered(source, size, generator, stratified=False)),
        ):
            squares = ((samples - source) ** 2).numpy()
            by_size.append(
                {
                    "scheme": scheme,
                    "candidates": size,
                    "distortion": mean(squares),
                    "variance": float(squares.var()),
                    "wrong_mode": share_of((samples * source < 0).numpy()),
                    "rank_entropy": float(stats.entropy(ranks.bincount().numpy(), base=2)),
                }
            )
    for seed, value in enumerate(_SOURCES):
        source = torch.full((study.count(2**14, 1000),), value, dtype=torch.float64)
        for scheme, (samples, _) in (
            (_OURS, _ours(source, _SHAPE_CANDIDATES, seed)),
            (_ORDERED, _ordered(source, _SHAPE_CANDIDATES, generator, stratified=True)),
        ):
            errors = (samples - source).numpy()
            fit = stats.kstest(errors, "norm")
            shapes.append(
                {
                    "scheme": scheme,
                    "source": value,
                    "ks_distance": float(fit.statistic),
                    "ks_p_value": float(fit.pvalue),
                    "density": np.histogram(errors, _EDGES, density=True)[0].tolist(),
                }
            )
    return {"races": count, "by_size": by_size, "shapes": shapes}


def _random_modes(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return _MODES[torch.randint(2, shape, generator=generator)]


def _ours(source: Tensor, candidates: int, seed: int) -> tuple[Tensor, Tensor]:
    """Samples decoded from real bytes, and their ranks. Each mode proposes half the candidates."""
    race = Race([Normal(mode, _DEVIATION) for mode in _MODES], seed)
    received = race.decode(race.encode(race.run(Normal(source, 1.0), candidates=candidates)))
    return received.samples, race.ranks(received)


def _ordered(
    source: Tensor, candidates: int, generator: torch.Generator, *, stratified: bool
) -> tuple[Tensor, Tensor]:
    """Theis and Ahmed's scheme: the sorted times go to the candidates in their order."""
    best = torch.full_like(source, torch.inf)
    times, samples = torch.zeros_like(source), torch.zeros_like(source)
    ranks = torch.zeros(len(source), dtype=torch.int64)
    for index in range(candidates):
        times += torch.empty_like(source).exponential_(generator=generator) / (candidates - index)
        modes = (
            _MODES[2 * index // candidates].expand_as(source)
            if stratified
            else _random_modes(source.shape, generator)
        )
        points = torch.normal(modes, _DEVIATION, generator=generator)
        # The other mode's share of the proposal's density is under e^−200,000.
        ratios = Normal(source, 1.0).log_prob(points) - Normal(modes, _DEVIATION).log_prob(points)
        ahead = (scores := times.log() - ratios) < best
        best, samples = best.minimum(scores), points.where(ahead, samples)
        ranks[ahead] = index + 1
    return samples, ranks


def draw(results: Row, figure: Figure) -> None:
    figure.set_figheight(7)
    panels = figure.subplot_mosaic("aabbcc;dddeee")
    for scheme in (_OURS, _ORDERED):
        rows = plots.columns(select(results["by_size"], scheme=scheme))
        rows["distortion"] = [interval[0] for interval in rows["distortion"]]
        for panel, key in zip("abc", ("distortion", "variance", "rank_entropy"), strict=True):
            panels[panel].plot(rows["candidates"], rows[key], ".-", label=scheme)
    for panel, aim in (("a", 1), ("b", 2)):
        panels[panel].axhline(aim, color="k", linestyle=":", label="Target")
        panels[panel].set_yscale("log")
    for panel, up in zip("abc", ("Mean (Y − X)²", "Its variance", "H[K] (bits)"), strict=True):
        panels[panel].set_xscale("log", base=2)
        plots.finish(panels[panel], "Figure 7", "Candidates", up)
    for panel, source in zip("de", _SOURCES, strict=True):
        for row in select(results["shapes"], source=source):
            panels[panel].stairs(row["density"], _EDGES, label=row["scheme"], linewidth=1.5)
        panels[panel].plot(_EDGES, stats.norm.pdf(_EDGES), "k:", label="Target")
        plots.finish(panels[panel], f"Figure 8: x = {source}", "Y − x", "Density")
