"""numpy's archives. Arrays of one dimension and one length are the columns of a table."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from sidecode.formats import missing, origin, records
from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import bare, contents, pad_byte_strings, whole
from sidecode_core.dataset import Array, Dataset, Variable


def read(path: Path, choice: Choice) -> Dataset:
    with zipfile.ZipFile(path) as archive:
        arrays = {
            name.removesuffix(".npy"): npy_format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }
    return create_dataset(arrays, choice)


def create_dataset(arrays: Mapping[str, Array], choice: Choice) -> Dataset:
    """Return the dataset of named arrays. The fields of a structured array are variables."""
    variables = (Found(Variable(name, ("",) * len(it.shape)), it) for name, it in arrays.items())
    found, layouts = records.split_records(variables, {})
    shapes = {array.shape for _, array in found}
    is_table = len(found) > 1 and [len(shape) for shape in shapes] == [1]
    if is_table:
        found = [Found(Variable(variable.name, ("row",)), array) for variable, array in found]
    file_form = {"format": "numpy", "records": layouts}
    return origin.create_dataset(choice, found, {}, file_form, is_table)


def list_arrays(dataset: Dataset) -> Sequence[tuple[Variable, Array]]:
    """Return each variable as numpy stores it without attributes or pickles."""
    items = []
    for variable, array in contents(missing.apply_fill_option(dataset, "numpy")):
        array = bare(variable, pad_byte_strings(variable, array))
        is_text = array.dtype.kind == "O"
        items.append((variable, _convert_to_strings(whole(array)) if is_text else array))
    return records.join_records(items, origin.get_file_form(dataset).get("records", {}), {})


def _convert_to_strings(text: NDArray[Any]) -> NDArray[np.str_]:
    """Fixed-length strings have no null, so None becomes the empty string."""
    return np.array([word or "" for word in text.flat], np.str_).reshape(text.shape)


def write(dataset: Dataset, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for variable, array in list_arrays(dataset):
            member_name = f"{variable.name or 'values'}.npy"
            with archive.open(member_name, "w", force_zip64=True) as member:
                npy_format.write_array(member, whole(array), allow_pickle=False)
