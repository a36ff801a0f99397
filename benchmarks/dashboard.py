"""How long the dashboard takes to draw, with a million transfer records.

Usage: python -m benchmarks.dashboard. Results go to benchmarks/results/dashboard.json.
"""

import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Browser

from benchmarks.catalogue import fill
from sidecode_cli.launch import launch
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.store import Store
from tests.dashboard.browser import chromium
from tests.programs import find

RESULTS = Path(__file__).parent / "results" / "dashboard.json"
VIEWS = ("period=hour", "period=day", "period=month", "period=month&by=feed", "only=sender-7")
RUNS = 5

# One task fills all the panels. A timer that is set in a frame runs after its paint.
_WHEN_DRAWN = """
window.drawn = new Promise(resolve => new MutationObserver(() => {
    if (document.querySelector("#scatter .mark"))
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, {childList: true, subtree: true}));
"""


def milliseconds(browser: Browser, url: str) -> tuple[int, int]:
    """On the clock from the start of navigation, with nothing cached; and of CPU, in all."""
    with browser.new_context() as context:
        context.add_init_script(_WHEN_DRAWN)
        page = context.new_page()
        before = _cpu_seconds()
        page.goto(url)
        drawn = page.evaluate("drawn")
        cpu = sum(seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds().items())
        return round(drawn), round(1000 * cpu)


def _cpu_seconds() -> dict[int, float]:
    """Of the server, and of each of the browser's processes."""
    spent = {}
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            spent[child.pid] = sum(child.cpu_times()[:2])
    return spent


def main() -> None:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        with Store(StorageSettings(Path(folder))) as store:
            fill(store, time.time())
        with launch(Path(folder)) as server, chromium(find("chromium")) as browser:
            for view in VIEWS:
                runs = [milliseconds(browser, f"{server.url}/#{view}") for _ in range(RUNS)]
                clock, cpu = zip(*runs, strict=True)
                results[view] = {
                    "median_ms": statistics.median(clock),
                    "worst_ms": max(clock),
                    "median_cpu_ms": statistics.median(cpu),
                    "load_average": round(os.getloadavg()[0], 1),
                }
                print(view, results[view], flush=True)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
