"""Table 2: how often a wrong guess has the same hash as the sender's index."""

import numpy as np
from matplotlib.figure import Figure

from experiments import grid, plots, printed
from experiments.study import Row, Study, select, share


def measure(study: Study) -> Row:
    searched, rows = study.results("grid")["rows"], []
    for bits, block, bins, noise, error in printed.TABLE_2:
        size = grid.TABLE_2_CANDIDATES if block == 1 else grid.candidates(study, block)
        setting = {"block": block, "candidates": size, "bins": bins, "noise": noise}
        (silent,) = select(searched, **setting, feedback="none")
        hashed = select(searched, **setting, feedback=f"hash:{bits}")[0]
        # Both have the same first guesses, so those that are wrong and were not refused collided.
        unseen = round((silent["wrong"][0] - hashed["refused"][0]) * silent["blocks"])
        rows.append(
            {
                "hash_bits": bits,
                **setting,
                "blocks": silent["blocks"],
                "printed": error,
                "mismatch": silent["wrong"],
                "counted": share(unseen, silent["blocks"]),
                "derived": [each / 2**bits for each in silent["wrong"]],
            }
        )
    return {"rows": rows}


def draw(results: Row, figure: Figure) -> None:
    axes, rows = figure.subplots(), plots.columns(results["rows"])
    places = np.arange(len(results["rows"]))
    axes.plot(places, rows["printed"], "C3x", label="As printed")
    plots.intervals(axes, places - 0.15, rows["counted"], linestyle="", label="Collisions counted")
    label = "Derived: mismatch rate × 2^−bits"
    plots.intervals(axes, places + 0.15, rows["derived"], linestyle="", label=label)
    names = "{hash_bits}-bit\n{block} a block\nL = {bins}\n{noise}"
    axes.set_xticks(places, [names.format(**row) for row in results["rows"]], fontsize="small")
    axes.set_yscale("symlog", linthresh=1e-3)
    axes.set_ylim(0, 0.3)
    plots.finish(axes, "Table 2", "", "Feedback error")
