"""Looks for crashes, hangs, large allocations and wrong values in our own parsers.

    python -m benchmarks.fuzz [TARGET]... [--cases 1000] [--seed 0] [--keep FOLDER]

With no TARGET it runs all. `--seed N --cases 1` repeats a case. Under NUMBA_BOUNDSCHECK=1, with an
empty NUMBA_CACHE_DIR, a kernel that reads past an array raises too. The exit status is 1 if
anything is found.
"""

import argparse
import faulthandler
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.fuzz import api, cases, conversations, files
from sidecode_cli.launch import launch
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.store import Store

REST = "rest"
CASES_AN_EXAMPLE = 10  # schemathesis counts examples for each of its routes.


def fuzz(name: str, target: cases.Target, seeds: range, keep: Path | None) -> bool:
    """Each kind of finding is shown once."""
    began, refused, found = time.process_time(), 0, 0
    shown: set[str] = set()
    for case in cases.run(target, seeds):
        if sys.stderr.isatty():  # What a crash of the process leaves to go by.
            print(f"{name}: past seed {case.seed}", end="\r", file=sys.stderr)
        refused += case.refusal is not None
        found += case.finding is not None
        if case.finding and (kind := case.finding.rstrip().rpartition("\n")[0]) not in shown:
            shown.add(kind)
            print(f"{name} --seed {case.seed}: {case.finding}")
            if keep:
                (keep / f"{name}-{case.seed}.bin").write_bytes(case.input)
    seconds = time.process_time() - began
    print(
        f"{name}: {len(seeds)} cases, {refused} refused, {found} found, {seconds:.0f} s", flush=True
    )
    return not found


def fuzz_rest(examples: int, seed: int, folder: Path) -> bool:
    with launch(folder / "served") as server:
        is_sound, report = api.check(server.address, server.url, examples, seed, folder)
    print(report)
    return is_sound


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    parser.add_argument("--cases", type=int, default=1000, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that found something")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.cases)
    faulthandler.enable()
    warnings.simplefilter("ignore", RuntimeWarning)  # Absurd numbers may overflow.

    with tempfile.TemporaryDirectory() as name, Store(StorageSettings(Path(name))) as store:
        targets = files.TARGETS | dict(conversations.targets(store))
        known = [*targets, REST]
        if set(arguments.targets) - set(known):
            parser.error(f"the targets are {', '.join(known)}")
        verdicts = [
            fuzz_rest(1 + len(seeds) // CASES_AN_EXAMPLE, seeds.start, Path(name))
            if chosen == REST
            else fuzz(chosen, targets[chosen], seeds, arguments.keep)
            for chosen in arguments.targets or known
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
