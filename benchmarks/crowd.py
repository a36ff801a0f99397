"""Many senders at once against one server, beside a single sender doing the same work.

    python benchmarks/crowd.py [--senders 200] [--seconds 600] [--output FILE]

Each sender has a token of its own, and a TLS connection made before the clock starts. It sends
one new field after another, to each target in turn, and fetches every result to check it. Senders
and server share the machine. The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import sidecode
from sidecode.rest import Rest
from sidecode_cli import kernels
from sidecode_cli.launch import launch
from sidecode_server.service.access import issue
from sidecode_server.service.certificates import write_certificates
from sidecode_server.service.settings import usable_cores
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.store import Store
from sidecode_server.storage.tokens import Token

ERROR = 0.01
TARGETS = ({"max_error": ERROR}, {"rmse": ERROR}, {"lossless": True}, {"noise": ERROR})
LEAST_THROUGHPUT = 0.8  # Of the single sender's.
MOST_GROWTH = 1.05  # Of the server's memory, from the run's second fifth to its last.
SLOWEST_PROBE = 1.0  # Seconds, as Kubernetes allows by default.
PROBE_PAUSE = 0.25
FETCHES_AT_ONCE = 8


@dataclass(frozen=True)
class Site:
    address: str
    url: str
    ca: Path
    admin_token: str
    tokens: dict[str, str]  # By sender, whose name is also its array's.
    side: np.ndarray


@dataclass(frozen=True)
class Tally:
    transfers: int
    wrong: int
    seconds: float  # Until the last sender finished.


def is_correct(result: np.ndarray, source: np.ndarray, target: dict) -> bool:
    errors = result.astype(float) - source
    rmse = np.sqrt(np.mean(errors**2))
    match next(iter(target)):
        case "max_error":
            return abs(errors).max() <= ERROR
        case "rmse":
            return rmse <= 1.02 * ERROR
        case "noise":  # Six standard errors.
            return abs(rmse / ERROR - 1) <= 6 / np.sqrt(2 * errors.size)
    return result.tobytes() == source.tobytes()


def send_for(site: Site, senders: int, seconds: float) -> Tally:
    """Every sender sends at least once, and finishes what it has begun."""
    numbers, fetching = itertools.count(), threading.Semaphore(FETCHES_AT_ONCE)
    start = threading.Barrier(senders + 1)

    def sender(name: str, link: sidecode.Link) -> list[bool]:
        verdicts: list[bool] = []
        start.wait()
        while not verdicts or time.perf_counter() < began + seconds:
            number = next(numbers)
            target = TARGETS[number % len(TARGETS)]
            change = np.random.default_rng(number).normal(0, 3 * ERROR, site.side.shape)
            source = (site.side + change).astype(np.float32)
            link.send(source, "side", name=name, replace=True, **target)
            with fetching:
                verdicts.append(is_correct(admin.get(name), source, target))
        return verdicts

    with contextlib.ExitStack() as stack:
        admin = stack.enter_context(sidecode.Admin(site.url, token=site.admin_token, ca=site.ca))
        names = list(site.tokens)[:senders]
        connect = partial(sidecode.connect, site.address, ca=site.ca)
        links = [stack.enter_context(connect(token=site.tokens[name])) for name in names]
        results = stack.enter_context(ThreadPoolExecutor(senders)).map(sender, names, links)
        began = time.perf_counter()
        start.wait()
        verdicts = list(itertools.chain.from_iterable(results))
    return Tally(len(verdicts), verdicts.count(False), time.perf_counter() - began)


def watch(site: Site, server: psutil.Process, work: Future[Tally]) -> dict:
    """Probes the server until the work is done. A probe that fails raises."""
    rest, cpu_before = Rest(site.url, None, site.ca), sum(server.cpu_times()[:2])
    delays, megabytes = [], []
    while not delays or not wait([work], PROBE_PAUSE).done:
        began = time.perf_counter()
        rest.json("GET", "/healthz")
        delays.append(time.perf_counter() - began)
        megabytes.append(server.memory_info().rss / 1e6)
    rest.close()
    tally, cpu_seconds = work.result(), sum(server.cpu_times()[:2]) - cpu_before
    values = tally.transfers * site.side.size
    fifths = [part for part in np.array_split(megabytes, 5) if part.size]
    return dataclasses.asdict(tally) | {
        "values_a_second": values / tally.seconds,
        "server_cpu_seconds_a_transfer": cpu_seconds / tally.transfers,
        "healthz_seconds": {"median": statistics.median(delays), "most": max(delays)},
        "peak_megabytes_by_fifth": [round(part.max()) for part in fifths],
    }


def warm_kernels() -> None:
    list(kernels.warming())


def run(senders: int, seconds: float, single_seconds: float, width: int) -> dict:
    side = np.random.default_rng(0).normal(0, 0.1, (width, width)).cumsum(0).cumsum(1)
    spawn = multiprocessing.get_context("spawn")  # The probes must not wait for the senders' GIL.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, spawn) as fleet:
        warm, folder = fleet.submit(warm_kernels), Path(name)
        tls = write_certificates(folder, [])
        with Store(StorageSettings(folder)) as store:
            admin_token = issue(store.tokens, Token("admin", admin=True))
            tokens = {
                name: issue(store.tokens, Token(name, sides=["side"], writes=[name], race=True))
                for name in map("sender-{}".format, range(senders))
            }
        with launch(folder, f"--tls-cert={tls['cert']}", f"--tls-key={tls['key']}") as server:
            site = Site(server.address, server.url, tls["ca"], admin_token, tokens, side)
            with sidecode.Admin(site.url, token=admin_token, ca=site.ca) as admin:
                admin.put("side", side.astype(np.float32))
            process = psutil.Process(server.process.pid)
            warm.result()
            fleet.submit(send_for, site, len(TARGETS[:senders]), 0).result()  # Not timed.
            single = watch(site, process, fleet.submit(send_for, site, 1, single_seconds))
            crowd = watch(site, process, fleet.submit(send_for, site, senders, seconds))

    throughput = crowd["values_a_second"] / single["values_a_second"]
    memory = crowd["peak_megabytes_by_fifth"]
    growth = memory[-1] / memory[:2][-1]
    return {
        "cores": usable_cores(),
        "senders": senders,
        "values_a_transfer": side.size,
        "single": single,
        "crowd": crowd,
        "throughput_over_single": throughput,
        "memory_growth": growth,
        "met": {
            "correct": single["wrong"] + crowd["wrong"] == 0,
            "throughput": throughput >= LEAST_THROUGHPUT,
            "healthz": crowd["healthz_seconds"]["most"] <= SLOWEST_PROBE,
            "memory": growth <= MOST_GROWTH,
        },
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--senders", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=600, help="the single sender gets a tenth")
    parser.add_argument("--width", type=int, default=160, help="of each square field")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results/crowd.json")
    arguments = parser.parse_args()
    results = run(arguments.senders, arguments.seconds, arguments.seconds / 10, arguments.width)
    text = json.dumps({"arguments": sys.argv[1:]} | results, indent=2)
    arguments.output.write_text(text + "\n")
    print(text)
    return 0 if all(results["met"].values()) else 1


if __name__ == "__main__":
    sys.exit(main())
