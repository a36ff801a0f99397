"""The GPU's speed, on data that it makes itself. `make gpu-check` runs this after the GPU's tests.

It writes benchmarks/results/gpu.json. docs/gpu.md says what each field means.
"""

import json
import os
import sys
from pathlib import Path

import races
import stages
import transfers

from sidecode_core.device import Device
from sidecode_core.gpu.runtime import gpu_name

RESULTS = Path(__file__).parents[1] / "results" / "gpu.json"


def main() -> None:
    Device.named("cuda")
    results: dict[str, object] = {"device": gpu_name(), "host_cores": os.cpu_count()}
    for part in (races, stages, transfers):
        figures = part.measure().items()
        results |= {key: at if isinstance(at, int) else float(f"{at:.4g}") for key, at in figures}
        print(results, file=sys.stderr)
        RESULTS.write_text(json.dumps(results, indent=2) + "\n")  # A later part may fail.


if __name__ == "__main__":
    main()
