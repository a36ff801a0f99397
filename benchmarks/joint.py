"""A joint quantizer's time for each iteration, beside faiss's k-means, and its memory.

    python benchmarks/joint.py

Both fit the same million rows of 16 features to 256 codewords, on one thread, with every row in
every iteration. A time is that of the whole fit over its iterations, so ours includes checking the
rows, calling the predictor, seeding and fitting the stand-in. It is processor time, and the best of
three. The results go to benchmarks/results/joint.json.
"""

import json
import math
import os
import platform
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from sidecode import JointQuantizer

Rows = NDArray[np.float32]

ROWS, FEATURES, CODEWORDS, CLASSES = 1_000_000, 16, 256, 10
ITERATIONS, REPEATS = 25, 3  # The first is faiss's default.
RESULTS = Path(__file__).parent / "results" / "joint.json"


def with_faiss(rows: Rows) -> tuple[int, int]:
    """Returns the iterations made, and the codewords at the end."""
    k_means = faiss.Kmeans(FEATURES, CODEWORDS, niter=ITERATIONS, max_points_per_centroid=ROWS)
    k_means.train(rows)
    return len(k_means.obj), len(k_means.centroids)


def with_ours(rate_weight: float, task_weight: float, rows: Rows) -> tuple[int, int]:
    weights = np.random.default_rng(1).normal(size=(FEATURES, CLASSES)).astype(np.float32)
    quantizer = JointQuantizer(
        rate_weight,
        task_weight,
        max_codewords=CODEWORDS,
        max_iter=ITERATIONS,
        tol=0,
        random_state=0,
    )
    predictor = (lambda batch: softmax(batch @ weights, axis=1)) if task_weight else None
    quantizer.fit(rows, predictor=predictor)
    return quantizer.n_iter_, len(quantizer.lengths_)


def peak_megabytes(fit: Callable[[Rows], object], rows: Rows) -> int:
    tracemalloc.start()
    fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


def main() -> None:
    rows = np.random.default_rng(0).normal(size=(ROWS, FEATURES)).astype(np.float32)
    ours = {"distortion": partial(with_ours, 0, 0), "all three terms": partial(with_ours, 0.2, 1)}
    fits = {"faiss": with_faiss, **ours}
    # These runs also compile the kernels.
    results: dict[str, dict[str, float]] = {"faiss": {}} | {
        name: {"peak_megabytes": peak_megabytes(fit, rows)} for name, fit in ours.items()
    }
    best = dict.fromkeys(fits, math.inf)
    for _ in range(REPEATS):
        for name, fit in fits.items():
            began = time.process_time()
            iterations, codewords = fit(rows)
            best[name] = min(best[name], (time.process_time() - began) / iterations)
            results[name] |= {"iterations": iterations, "codewords": codewords}
    for name, seconds in best.items():
        ratio = round(seconds / best["faiss"], 2)
        results[name] |= {"seconds_per_iteration": round(seconds, 4), "over_faiss": ratio}
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    text = json.dumps({"machine": machine, "faiss": faiss.__version__, "fits": results}, indent=2)
    RESULTS.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
