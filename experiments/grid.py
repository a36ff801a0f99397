"""Section 23.1's grid search. Figures 4 and 9 and both tables are read from its rows.

Rows with the same block, candidates and noise share one race. Each interval holds on its own, but
such rows err together.
"""

from collections.abc import Iterator
from itertools import product

from matplotlib.figure import Figure

from experiments import plots, printed
from experiments.published import Race, Setting
from experiments.study import Row, Study, select

TABLE_2_CANDIDATES = 2**12  # For one value a block.
_BINS = {1: (2, 4, 6, 8, 10), 5: (2**5, 2**7, 2**8, 2**10, 2**12, 2**14)}
_NOISES = {
    1: (0.01, 0.008, 0.006, 0.005, 0.003, 0.002, 0.001),
    5: (0.01, 0.008, 0.005, 0.003, 0.001),
}
_RETRANSMITS = {1: (3, 6, 8, 12, 16), 5: (2**3, 2**6)}
FEEDBACKS = {1: ("msb",), 5: ("msb", "hash:1", "hash:5")}


def candidates(study: Study, block: int) -> int:
    return 2**15 if block == 1 else study.count(2**27, 2**20)


def measure(study: Study) -> Row:
    rows = []
    for seed, (blocks, block, count, noise, settings) in enumerate(_races(study)):
        race = Race(blocks, block, count, noise, seed)
        rows += [race.measure(setting) for setting in dict.fromkeys(settings)]
    return {"rows": rows}


def searched(study: Study, block: int, feedback: str) -> list[Row]:
    """The measured rows of the search itself, without those that only a table needs."""
    rows = study.results("grid")["rows"]
    return [
        row
        for row in select(rows, block=block, candidates=candidates(study, block), feedback=feedback)
        if row["bins"] in _BINS[block] and row["retransmit"] in (None, *_RETRANSMITS[block])
    ]


def frontier(rows: list[Row], distortion: str) -> list[Row]:
    """The rows that beat every cheaper one. Picking the best of many estimates flatters them."""
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (row["paper_bits"][0], row[distortion][0])):
        if not best or row[distortion][0] < best[-1]["decibels"][0]:
            kept = ("block", "noise", "bins", "feedback", "retransmit", "paper_bits", "bits")
            best.append({key: row[key] for key in kept} | {"decibels": row[distortion]})
    return best


def _races(study: Study) -> Iterator[tuple[int, int, int, float, list[Setting]]]:
    for block, blocks in ((1, study.count(30_000, 100)), (5, study.count(800, 20))):
        common = [Setting(bins) for bins in _BINS[block]]
        common += [
            Setting(*each) for each in product(_BINS[block], FEEDBACKS[block], _RETRANSMITS[block])
        ]
        for noise in _NOISES[block]:
            settings = [*common, *_table_1_settings(block, noise)]
            yield blocks, block, candidates(study, block), noise, settings
    for bits, block, bins, noise, _ in printed.TABLE_2:
        if block == 1:
            settings = [Setting(bins), Setting(bins, f"hash:{bits}", 2)]
            yield study.count(100_000, 2000), block, TABLE_2_CANDIDATES, noise, settings


def _table_1_settings(block: int, noise: float) -> Iterator[Setting]:
    for its_block, bins, retransmit, its_noise, _, _ in printed.TABLE_1:
        if (its_block, its_noise) == (block, noise):
            yield Setting(bins, "msb", retransmit)
            # What a forgetful decoder ends with: one whose second guess may be its first again.
            yield Setting(bins * retransmit)


def draw(results: Row, figure: Figure) -> None:
    for axes, block in zip(figure.subplots(1, 2), _NOISES, strict=True):
        for noise in _NOISES[block]:
            rows = select(results["rows"], block=block, noise=noise)
            points = [(row["paper_bits"][0], row["decibels"][0]) for row in rows]
            axes.plot(*zip(*points, strict=True), ".", label=f"noise {noise}")
        plots.finish_rate_distortion(axes, f"Every setting, {block} a block")
