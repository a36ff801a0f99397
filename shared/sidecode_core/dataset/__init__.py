"""What a transfer carries: numeric arrays, and the labels that give them meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

from sidecode_core.dataset.labels import Labels
from sidecode_core.dataset.variable import Variable
from sidecode_core.npy import Array

__all__ = ["Array", "Dataset", "Labels", "Variable"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A plain array is a dataset of one array and no labels."""

    arrays: Sequence[Array]  # The measurements, which the codecs carry.
    labels: Labels | None = None  # All else, which travels exactly.
