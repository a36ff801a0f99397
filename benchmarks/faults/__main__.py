"""Usage: python -m benchmarks.faults [PART]... Results go to benchmarks/results/faults.json."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.faults import kills, outages, resume
from tests.programs import PostgreSQL, SeaweedFS

RESULTS = Path(__file__).parents[1] / "results" / "faults.json"


def _replicas() -> dict[str, Any]:
    with PostgreSQL() as database, SeaweedFS() as objects:
        return kills.behind_nginx(6, database, objects)


def _outages() -> dict[str, Any]:
    with PostgreSQL() as database, SeaweedFS() as objects:
        return {
            "disk_full_of_objects": outages.full_disk("table"),
            "disk_full_of_catalogue": outages.full_disk("small"),
            "database": outages.lost_program(database, database, objects),
            "object_store": outages.lost_program(objects, database, objects),
        }


PARTS: dict[str, Callable[[], dict[str, Any]]] = {
    "kills": lambda: kills.lone_server(50),
    "replicas": _replicas,
    "outages": _outages,
    "resume": lambda: resume.cut_and_resumed(1 << 30, 0.9),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(PARTS)}; else all.")
    for part in parser.parse_args().parts or PARTS:
        result = PARTS[part]()
        print(part, json.dumps(result), flush=True)
        earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps({**earlier, part: result}, indent=1) + "\n")
