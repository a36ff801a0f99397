"""Importing this makes a process from which a server can be forked in a moment."""

import importlib

from sidecode_cli import kernels

for module in ("sidecode_cli.main", "sidecode_server.service.server", "benchmarks.faults.replica"):
    importlib.import_module(module)
list(kernels.warming())
kernels.warming = lambda: iter(())  # A fork is warm already.
