"""The parts of sidecode that the base install leaves out."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sidecode_core.errors import SidecodeError


class MissingDependencyError(SidecodeError):
    """The feature needs a package that is not installed."""


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """Goes around the imports that only the extra can satisfy."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise MissingDependencyError(
            f"{missing.name} is missing: install sidecode with its [{extra}] extra, "
            f"as with pip install '.[{extra}]' in its source folder"
        ) from None


def import_constriction(feature: str) -> Any:
    """Return the `constriction` module, which is installed only on platforms that have a wheel."""
    try:
        import constriction
    except ModuleNotFoundError:
        raise MissingDependencyError(
            f"{feature} needs constriction, which has no wheel for this platform:"
            " install a Rust compiler, then run pip install constriction"
        ) from None
    return constriction
