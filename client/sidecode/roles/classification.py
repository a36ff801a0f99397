"""Weighs the evidence, and gives each variable its role. `send` and feeds both use this."""

import enum
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sidecode.formats.lazy import contents
from sidecode.roles import NO_EVIDENCE, Confidence, Evidence, Role
from sidecode.roles.metadata import (
    find_metadata_evidence,
    find_structural_names,
    has_physical_units,
)
from sidecode.roles.values import (
    MIN_CODE_VALUES,
    check_name_evidence,
    find_value_evidence,
    is_named_timestamp,
    is_stored_as_integer,
    select_strongest,
)
from sidecode_core import dtypes, limits
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.errors import InputError

_MEASURED_ROLES = (Role.MEASUREMENT, Role.INTEGER)
_KEY_ROLES = (Role.TIME, Role.COORDINATE, Role.INDEX)  # Side data is matched by such labels.


class LabelPriority(enum.IntEnum):
    """How much a variable is needed as a label. The codecs carry those of the lowest priority."""

    NONE = 0
    KEY_BY_VALUES = 1
    BY_METADATA = 2
    TIME = 3


def find_label_priority(
    variable: Variable, array: Array, evidence: Evidence, growing: bool
) -> LabelPriority:
    """`evidence` is that of the metadata. With `growing`, patterns in the values do not count."""
    if math.prod(array.shape) > limits.CHUNK_VALUES and evidence.role not in _KEY_ROLES:
        return LabelPriority.NONE
    if evidence.confidence is Confidence.POSSIBLE:
        evidence = check_name_evidence(evidence, variable, array)
    if evidence != NO_EVIDENCE:
        return LabelPriority.TIME if evidence.role is Role.TIME else LabelPriority.BY_METADATA
    if is_named_timestamp(variable, array):
        return LabelPriority.TIME
    is_column = not growing and len(array.shape) == 1
    is_key = is_column and find_value_evidence(variable, array).role in _KEY_ROLES
    return LabelPriority.KEY_BY_VALUES if is_key else LabelPriority.NONE


@dataclass(frozen=True)
class Scope:
    """The options that widen the set of variables that a target applies to."""

    columns: Collection[str] = frozenset()  # Named by `columns=`.
    bounded_names: Collection[str] = frozenset()  # Named by NAME=E, which overrides all evidence.
    lossy_integers: bool = False
    is_noise: bool = False  # Then an exact measurement is a leak, so doubt is an error.
    previous_roles: Mapping[str, Role] = field(default_factory=dict)  # In a feed's last batch.


class Classifier:
    """Gives the role of any variable of `dataset`, and reads values only where they matter."""

    def __init__(self, dataset: Dataset, scope: Scope, strict: bool = True) -> None:
        """Under noise, an ambiguous variable is an error if `strict`, and else a measurement."""
        self._strict = strict
        self.contents = list(contents(dataset))
        self.structural_names = find_structural_names(self.contents)
        self.evidence = find_metadata_evidence(self.contents, self.structural_names)
        self._scope = scope
        self._is_plain_array = dataset.labels is None

    @cached_property
    def _has_one_numeric_variable(self) -> bool:
        return len(self.contents) - len(self.structural_names) == 1

    def classify(self, variable: Variable, array: Array) -> Role:
        scope, name = self._scope, variable.name
        if self._is_plain_array:
            return Role.MEASUREMENT
        if name in self.structural_names:
            return self.evidence[name].role
        if name in scope.bounded_names:
            return Role.MEASUREMENT
        is_named = name in scope.columns or self._has_one_numeric_variable
        evidence = self._find_evidence(variable, array)
        if evidence != NO_EVIDENCE:
            if scope.is_noise:
                is_exact = self._is_exact_under_noise(variable, array, evidence, is_named)
            else:  # Being the only number says nothing against being a time.
                is_overruled = name in scope.columns if evidence.role is Role.TIME else is_named
                is_exact = evidence.confidence > Confidence.POSSIBLE or not is_overruled
            if is_exact:
                return evidence.role
        is_included = is_named or scope.lossy_integers or scope.is_noise
        if is_included or has_physical_units(variable) or not is_stored_as_integer(variable, array):
            return Role.MEASUREMENT
        return Role.INTEGER

    def _find_evidence(self, variable: Variable, array: Array) -> Evidence:
        evidence = check_name_evidence(self.evidence[variable.name], variable, array)
        if evidence != NO_EVIDENCE and evidence.confidence is Confidence.CERTAIN:
            return evidence
        evidence = select_strongest([evidence, find_value_evidence(variable, array)])
        previous_role = self._scope.previous_roles.get(variable.name)
        if previous_role is None or math.prod(array.shape) >= MIN_CODE_VALUES:
            return evidence
        if previous_role in _MEASURED_ROLES:  # Under noise, a short batch must not make it exact.
            return NO_EVIDENCE if self._scope.is_noise else evidence
        needs_agreement = self._scope.is_noise or evidence != NO_EVIDENCE
        is_inherited = evidence.role is previous_role or not needs_agreement
        return Evidence(previous_role) if is_inherited else evidence

    def _is_exact_under_noise(
        self, variable: Variable, array: Array, evidence: Evidence, is_named: bool
    ) -> bool:
        """Raise `InputError` if `variable` may as well be a measurement as not."""
        name, (role, confidence) = variable.name, evidence
        if confidence is Confidence.CERTAIN:
            is_integer_label = self.evidence[name].role is role and not dtypes.is_float(array.dtype)
            return not is_named or role is Role.TIME or is_integer_label
        if confidence is Confidence.POSSIBLE or is_named or not self._strict:
            return False
        raise InputError(
            f"under noise, {name!r} is ambiguous (role: {role} or measurement): add noise with"
            f" --noise '{name}=S', keep it exact with --noise '{name}=0' (noise={{{name!r}: 0,"
            " None: S}), or leave it out with --column (columns=)"
        )
