"""Evidence of a variable's role in its dtype, attributes and name."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from sidecode.formats.lazy import whole
from sidecode.roles import NO_EVIDENCE, Confidence, Evidence, Role
from sidecode.roles.references import ReferenceResolver, get_short_name
from sidecode_core import dtypes
from sidecode_core.dataset import Array, Variable
from sidecode_core.dataset.names import (
    find_time_parts,
    is_identifier_name,
    is_numbered_name,
    is_plain_time_name,
    is_time_name,
    normalize_name,
    split_unit,
)

_FLAG_WORDS = frozenset({"flag", "flags", "qc", "qa", "qflag", "qcflag"})
_COORDINATE_WORD = re.compile(r"x?(lat|latitude|lon|lng|longitude)|easting|northing")
_COORDINATE_NAME = re.compile(r"x?long|\w+_(bnds|bounds)|hy[ab][im]")
_POSITION_NAME = re.compile(
    r"(gps_|nav_|dec_|decimal_|x)?((?P<latitude>lat|latitude)|lon|long|lng|longitude)"
    r"(_(deg|degrees|dd|wgs|va|rho|north|east|[nesuvw]))*"
)
# These usually hold whole-number codes, but a measurement may have such a name too.
_WEAK_INDEX_NAME = re.compile(
    r"index|(row|record|serial|seq|sequence|frame|station|site|sensor)(_(no|nr|num|number|index))?"
    r"|label|class|category|(note|comment|remark)s?"
)
_WEAK_FLAG_NAME = re.compile(r"(\w+_)?(status|mask)|quality")
_WEAK_COORDINATE_NAME = re.compile(r"\w+_long(_\w+)?|(utm_[xy]|[xyz]_coord(inate)?)")
_MAX_ABBREVIATED_PART = 61  # Of a month, a day, an hour, a minute or a second.

_ROLE_BY_ATTRIBUTE = {
    "calendar": Role.TIME,
    "axis": Role.COORDINATE,
    **dict.fromkeys(("flag_values", "flag_masks", "flag_meanings"), Role.FLAG),
    **dict.fromkeys(("cf_role", "sample_dimension", "instance_dimension", "compress"), Role.INDEX),
}
_STANDARD_NAMES = {
    Role.TIME: re.compile(r"time|forecast_(period|reference_time)"),
    Role.COORDINATE: re.compile(r"(grid_)?(latitude|longitude)|projection_[xy]_coordinate"),
    Role.INDEX: re.compile(r"realization|model_level_number|platform_id|region|area_type"),
    Role.FLAG: re.compile(r".*(_flag|binary_mask)"),
}
_UNITS = {
    Role.TIME: re.compile(r".* since .*|.*(yyyy|hhmm|hh:mm|%y).*|ts"),
    Role.COORDINATE: re.compile(r"(degrees?|deg|°)[_ ]?(north|east|n|e)"),
    Role.INDEX: re.compile(r"rn|index|id|code"),
    Role.FLAG: re.compile(r"flags?|bool(ean)?"),
}
_NO_UNITS = re.compile(r"|1|-+|#|\?|n/?a|none|null|unknown|no[ _]?units?|(unit|dimension)less")


def is_numeric(array: Array) -> bool:
    """Return whether the codecs can carry the dtype of `array`."""
    return dtypes.is_real(array.dtype) and array.dtype.itemsize <= 8


def is_label_name(name: str) -> bool:
    """Return whether `name` alone suggests a time, an index or a flag."""
    return _find_name_evidence(name).role in (Role.TIME, Role.INDEX, Role.FLAG)


def get_position_axis(name: str) -> str | None:
    """Return "latitude" or "longitude" if all of `name` says so: `home_lat` gives None."""
    match = _POSITION_NAME.fullmatch(normalize_name(split_unit(name)[0]))
    return match and ("latitude" if match["latitude"] else "longitude")


def has_physical_units(variable: Variable) -> bool:
    """Return whether `variable` has units, or the attributes of packed values."""
    is_packed = "scale_factor" in variable.attrs or "add_offset" in variable.attrs
    is_decimal = "decimal_scale" in variable.form  # Its scale_factor is the reader's own.
    return (is_packed and not is_decimal) or not _NO_UNITS.fullmatch(_get_text(variable, "units"))


def find_structural_names(contents: Sequence[tuple[Variable, Array]]) -> set[str]:
    """Return the names of the variables that the codecs never carry: coordinates and text."""
    resolver = ReferenceResolver(variable for variable, _ in contents)
    referenced = {
        name for variable, _ in contents for name in resolver.find_references(variable.name)
    }
    return {
        variable.name
        for variable, array in contents
        if not is_numeric(array)
        or variable.coordinate
        or variable.form.get("exact")
        or variable.name in referenced
    }


def find_metadata_evidence(
    contents: Sequence[tuple[Variable, Array]], structural_names: Collection[str]
) -> dict[str, Evidence]:
    """Return the evidence for each variable, by name, given `find_structural_names(contents)`."""
    time_parts = _find_time_part_names(contents)

    def find_evidence(variable: Variable, array: Array) -> Evidence:
        name = get_short_name(variable)
        if array.dtype.kind in "Mm" or name in time_parts:
            return Evidence(Role.TIME)
        if array.dtype.kind == "b" or str(variable.attrs.get("dtype")) == "bool":  # xarray's.
            return Evidence(Role.FLAG)
        if not is_numeric(array):
            return Evidence(Role.NON_NUMERIC)
        evidence = _find_attribute_evidence(variable) or _find_name_evidence(name)
        if evidence == NO_EVIDENCE:
            evidence = _find_description_evidence(variable)
        is_doubtful = evidence == NO_EVIDENCE or evidence.confidence is Confidence.POSSIBLE
        if variable.name in structural_names and is_doubtful:
            return Evidence(Role.INDEX if variable.form.get("exact") else Role.COORDINATE)
        if evidence == NO_EVIDENCE and not array.shape:
            return Evidence(Role.SCALAR, Confidence.POSSIBLE)
        return evidence

    return {variable.name: find_evidence(variable, array) for variable, array in contents}


def _find_time_part_names(contents: Sequence[tuple[Variable, Array]]) -> set[str]:
    """Return the columns whose name and values fit a part of a time, as `min` beside `hour`."""
    columns = {
        get_short_name(variable): (variable, array)
        for variable, array in contents
        if len(array.shape) < 2
    }

    def can_be_part(part: str, variable: Variable, array: Array) -> bool:
        if not is_numeric(array):  # Digits with leading zeros.
            return array.dtype.kind in "OU"
        values = variable.physical(np.ravel(whole(array)))
        is_fractional = part != "second" and np.any(values > np.floor(values))
        return not (is_fractional or np.any((values < 0) | (values > _MAX_ABBREVIATED_PART)))

    return {
        name for part, name in find_time_parts(columns).items() if can_be_part(part, *columns[name])
    }


def _get_text(variable: Variable, key: str) -> str:
    text = variable.attrs.get(key, "")
    return (text.decode("latin-1") if isinstance(text, bytes) else str(text)).strip().lower()


def _find_attribute_evidence(variable: Variable) -> Evidence | None:
    if not variable.attrs:
        return None
    for key, role in _ROLE_BY_ATTRIBUTE.items():
        if key in variable.attrs:
            return Evidence(role)
    if _get_text(variable, "dtype").startswith("timedelta"):  # xarray's encoding.
        return Evidence(Role.TIME)
    for key, patterns in (("standard_name", _STANDARD_NAMES), ("units", _UNITS)):
        for role, pattern in patterns.items():
            if pattern.fullmatch(_get_text(variable, key)):
                return Evidence(role)
    return None


def _find_description_evidence(variable: Variable) -> Evidence:
    """Return the evidence in free text: `long_name`, and a bracketed unit in the name."""
    long_name = _get_text(variable, "long_name")
    if long_name.startswith(("latitude", "longitude")):
        return Evidence(Role.COORDINATE, Confidence.PROBABLE)
    if is_plain_time_name(long_name):
        return Evidence(Role.TIME, Confidence.PROBABLE)
    unit = split_unit(get_short_name(variable))[1].lower()
    roles = (role for role, pattern in _UNITS.items() if pattern.fullmatch(unit))
    return next((Evidence(role, Confidence.PROBABLE) for role in roles), NO_EVIDENCE)


def _find_name_evidence(name: str) -> Evidence:
    words = normalize_name(split_unit(name)[0])
    if is_time_name(name):
        return Evidence(Role.TIME, Confidence.PROBABLE)
    if is_identifier_name(name):
        return Evidence(Role.INDEX, Confidence.PROBABLE)
    if not _FLAG_WORDS.isdisjoint(normalize_name(name).split("_")):
        return Evidence(Role.FLAG, Confidence.PROBABLE)
    has_coordinate_word = any(map(_COORDINATE_WORD.fullmatch, words.split("_")))
    if has_coordinate_word or get_position_axis(name) or _COORDINATE_NAME.fullmatch(words):
        return Evidence(Role.COORDINATE, Confidence.PROBABLE)
    for role, pattern in (
        (Role.INDEX, _WEAK_INDEX_NAME),
        (Role.FLAG, _WEAK_FLAG_NAME),
        (Role.COORDINATE, _WEAK_COORDINATE_NAME),
    ):
        if pattern.fullmatch(words) and not is_numbered_name(name):
            return Evidence(role, Confidence.POSSIBLE)
    return NO_EVIDENCE
