"""Channel simulation: the race on your own distributions. docs/simulation.md is the manual."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "sidecode.simulation needs torch: install sidecode with its [torch] extra", name="torch"
    )

from sidecode.simulation.race import Race, Winners
from sidecode.simulation.samplers import Sampler

__all__ = ["Race", "Sampler", "Winners"]
