"""Which columns of a table are a quantizer's features."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sidecode.formats.layout import assemble_dataset
from sidecode.formats.lazy import contents, whole
from sidecode.joint.quantizer import JointQuantizer
from sidecode.roles import NO_EVIDENCE
from sidecode.roles.metadata import is_label_name
from sidecode.roles.values import find_value_evidence
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.errors import InputError


def choose_features(
    dataset: Dataset, quantizer: JointQuantizer, columns: Collection[str]
) -> Dataset:
    """Carry the features: those that `quantizer` or `columns` names, or else the likeliest.

    All other columns go exactly.
    """
    labels = dataset.labels
    if labels is None or not labels.table:
        return dataset
    held = list(contents(dataset))
    numeric = [it.name for it, array in held if array.dtype.kind in "iufb" and not it.coordinate]
    features = set(labels.names)
    if hasattr(quantizer, "feature_names_in_"):
        features = set(quantizer.feature_names_in_)
        if lacking := features.difference(numeric):
            raise InputError(f"the quantizer needs a column of numbers named {min(lacking)!r}")
    elif columns:
        features = {name for name in numeric if name in columns}
    elif len(features) < quantizer.n_features_in_:
        features.update(name for name in numeric if not is_label_name(name))
    elif len(features) > quantizer.n_features_in_:  # A column of 0 and 1, say, is a class.
        carried = zip(labels.measured, dataset.arrays, strict=True)
        unmarked = {
            it.name for it, array in carried if find_value_evidence(it, array) == NO_EVIDENCE
        }
        features = unmarked or features

    items = (_encode_booleans(*item) if item[0].name in features else item for item in held)
    return assemble_dataset(items, features, labels)


def _encode_booleans(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Return a boolean column as int8, which the codecs can carry, and any other unchanged."""
    if array.dtype.kind != "b":
        return variable, array
    return replace(variable, form=variable.form | {"dtype": "bool"}), whole(array).astype(np.int8)


def check_features(dataset: Dataset, quantizer: JointQuantizer) -> None:
    if dataset.labels is None:
        return
    for variable in dataset.labels.measured:
        if variable.is_packed:
            raise InputError(f"{variable.name!r} is packed, and a quantizer takes plain numbers")
    if len(dataset.arrays[0].shape) == 1:
        found, width = dataset.labels.names, quantizer.n_features_in_
        wanted = list(getattr(quantizer, "feature_names_in_", ()))
        if len(found) != width or (wanted and found != wanted):
            takes = f"the columns {wanted!s:.200}, in that order" if wanted else f"{width} columns"
            hint = ": name them with --column, or columns=" if {*found} != {*wanted} else ""
            raise InputError(f"the quantizer takes {takes}, not {found!s:.200}{hint}")
