"""The groups of variables, and the CF attributes by which one variable refers to another."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sidecode_core.dataset import Variable

_REFERENCE_ATTRIBUTES = ("coordinates", "bounds", "climatology", "grid_mapping")


def get_short_name(variable: Variable) -> str:
    """Return the name without its group. A table's column name is never a path."""
    return variable.name if variable.dims == ("row",) else posixpath.basename(variable.name)


def get_group(variable: Variable) -> str:
    """Return the path of the group of `variable`, which is "" for the root."""
    return variable.name.removesuffix(get_short_name(variable)).strip("/")


def iterate_enclosing_groups(group: str) -> Iterator[str]:
    """Yield `group` and then its ancestors, which is CF's search order."""
    yield group
    while group:
        yield (group := posixpath.dirname(group))


class ReferenceResolver:
    def __init__(self, variables: Iterable[Variable]) -> None:
        self._by_name = {variable.name: variable for variable in variables}
        self._by_short_name: dict[str, list[Variable]] = defaultdict(list)
        for variable in self._by_name.values():
            self._by_short_name[get_short_name(variable)].append(variable)

    def find_references(self, name: str) -> set[str]:
        """Return the names of the coordinates, bounds and projection of the variable `name`."""
        variable, names = self._by_name[name], set[str]()
        for key, text in variable.attrs.items():
            if key.endswith(_REFERENCE_ATTRIBUTES):
                paths = [word.rstrip(":") for word in str(text).split()]
                names.update(target.name for target in self._resolve(variable, paths))
            elif key == "formula_terms":  # The levels' coefficients, but not the surface pressure.
                terms = self._resolve(variable, str(text).split())
                names.update(term.name for term in terms if len(term.dims) <= len(variable.dims))
        return names

    def _resolve(self, source: Variable, paths: list[str]) -> Iterator[Variable]:
        """Search the enclosing groups of `source`. A name in any other group must be unique."""
        for path in paths:
            for group in iterate_enclosing_groups(get_group(source)):
                name = posixpath.normpath(posixpath.join(group, path)).lstrip("/")
                if name in self._by_name:
                    yield self._by_name[name]
                    break
            else:
                if len(matches := self._by_short_name.get(posixpath.basename(path), [])) == 1:
                    yield matches[0]
