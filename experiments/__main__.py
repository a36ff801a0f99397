"""Reproduce the papers. Each experiment writes NAME.json and NAME.png."""

import argparse
import importlib
import json
import os
import platform
import time
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from experiments.study import Row, Study

# Those after `grid` read its results.
NAMES = (
    "figure_1",
    "mixture",
    "figure_10",
    "grid",
    "figure_3",
    "figure_4",
    "figure_9",
    "table_1",
    "table_2",
    "overview",
)
# These train networks, and run only when named, singly or as `learned`.
LEARNED = (
    "mnist",
    "cifar10",
    "breast_cancer",
    "joint_trade_off",
    "joint_decisions",
    "joint_bottleneck",
    "joint_gap",
    "joint_cifar10",
    "joint_breast_cancer",
)
_SETTINGS = {
    "data": "a folder with mnist.npz and cifar10.npz, or to download the sets into",
    "cache": "a folder for trained networks",
    "device": "where they train, such as cuda",
    "width": "channels in the CIFAR-10 network's first layer",
    "epochs": "of the CIFAR-10 network's training",
}


def run(name: str, study: Study) -> None:
    began = time.process_time()
    results = importlib.import_module(f"experiments.{name}").measure(study)
    record = {
        "command": f"python -m experiments {name}" + " --small" * study.small,
        "hardware": f"{_processor()}, {os.cpu_count()} cores",
        "versions": {each: version(each) for each in ("numba", "numpy", "torch")},
        "cpu_seconds": time.process_time() - began,
        "results": results,
    }
    (study.folder / f"{name}.json").write_text(_to_json(record), encoding="utf-8")
    print(f"{name}: {record['cpu_seconds']:.0f} s", flush=True)


def draw(name: str, study: Study) -> None:
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    importlib.import_module(f"experiments.{name}").draw(study.results(name), figure)
    figure.savefig(study.folder / f"{name}.png", dpi=90)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # On Linux, `platform` gives only the architecture.
    lines = listing.read_text().splitlines() if listing.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return models[0] if models else platform.machine()


def _to_json(record: Row) -> str:
    """Five figures, and a line for each row, so that a changed result is a readable diff."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.5g}"))
    return json.dumps(rounded).replace("[{", "[\n{").replace("}, ", "},\n") + "\n"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    names = f"of {', '.join(NAMES)} (the default); {', '.join(LEARNED)} (together, `learned`)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument("--out", type=Path, help="instead of experiments/results")
    parser.add_argument("--small", action="store_true", help="check that it runs, in seconds")
    parser.add_argument("--redraw", action="store_true", help="plot the JSON that is there")
    for flag, purpose in _SETTINGS.items():
        default = getattr(Study, flag)
        text = f"{purpose} (default: {default})"
        parser.add_argument(f"--{flag}", type=type(default), default=default, help=text)
    options = parser.parse_args(arguments)
    chosen = [each for name in options.names for each in (LEARNED if name == "learned" else [name])]
    if unknown := set(chosen) - {*NAMES, *LEARNED}:
        parser.error(f"no experiment is named {unknown.pop()}")
    if options.small and not options.out:
        parser.error("--small needs --out, so as not to overwrite the full results")
    settings = {flag: getattr(options, flag) for flag in _SETTINGS}
    study = Study(options.out or Path(__file__).parent / "results", options.small, **settings)
    study.folder.mkdir(parents=True, exist_ok=True)
    for name in chosen or NAMES:
        if not options.redraw:
            run(name, study)
        draw(name, study)


if __name__ == "__main__":
    main()
