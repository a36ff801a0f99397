"""scikit-learn's conventions for an estimator, without scikit-learn."""

import inspect
from typing import Any, Self

from sidecode_core.errors import InputError


class NotFittedError(InputError, AttributeError):
    """A fitted attribute is asked for before `fit`."""


class Transformer:
    """A subclass's `__init__` keeps each argument, unchanged, under its name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # Only it calls this.

        return Tags(None, TargetTags(required=False), TransformerTags())
