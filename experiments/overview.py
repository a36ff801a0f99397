"""The bound, the paper, our race and our polar codec on the Gaussian pair.

Our rates are of every serialized uplink byte, and our decoders learn their model as they go.
"""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import sidecode
from experiments import gaussian, plots, printed
from experiments.study import Row, Study, select

_CODECS: dict[str, dict[str, Any]] = {
    "Our race, 1 a block": {"codec": "race", "block": 1},
    "Our race, 5 a block": {"codec": "race", "block": 5},
    "Our polar codec": {},
}


def measure(study: Study) -> Row:
    levels = [-24.49] if study.small else [row[-1] for row in printed.TABLE_1 if row[0] == 5]
    rows = []
    for name, options in _CODECS.items():
        source, side = gaussian.pair((study.count(2**18 if options else 2**20, 2**15),), seed=0)
        for level in levels:
            result, report = sidecode.trial(
                source, side, rmse=10 ** (level / 20), seed=0, **options
            )
            decibels = 10 * math.log10(np.mean((result - source) ** 2))
            bits = 8 * report.uplink_bytes / source.size
            rows.append(
                {
                    "name": name,
                    "codec": report.codec,
                    "values": source.size,
                    "target_decibels": level,
                    "decibels": decibels,
                    "bits": bits,
                    "bits_over_bound": bits - float(gaussian.wyner_ziv_bits(decibels)),
                    "downlink_bits": 8 * report.downlink_bytes / source.size,
                    "round_trips": report.round_trips,
                }
            )
    return {"rows": rows}


def draw(results: Row, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    for colour, block in enumerate((1, 5)):
        bits, decibels = np.transpose([row[-2:] for row in printed.TABLE_1 if row[0] == block])
        style, label = f"C{colour}x:", f"The paper, {block} a block"
        left.plot(bits, decibels, style, label=label)
        right.plot(bits - gaussian.wyner_ziv_bits(decibels), decibels, style, label=label)
    for colour, name in enumerate(_CODECS):
        rows = plots.columns(select(results["rows"], name=name))
        left.plot(rows["bits"], rows["decibels"], f"C{colour}.-", label=name)
        right.plot(rows["bits_over_bound"], rows["decibels"], f"C{colour}.-", label=name)
    plots.finish_rate_distortion(left, "Rate and distortion")
    right.set_xlim(left=0)
    plots.finish(right, "Distance from the bound", "Bits a value over the bound", "")
