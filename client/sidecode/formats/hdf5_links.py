"""HDF5's links. A dataset is a variable under each of its paths, and is written as links again."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import h5py
import numpy as np

from sidecode.formats.lazy import iterate_slabs
from sidecode_core.dataset import Array, Variable
from sidecode_core.dataset.variable import Attributes
from sidecode_core.errors import InputError


def walk_nodes(
    node: Any, columns: Sequence[str], path: str = "", ancestors: tuple[Any, ...] = ()
) -> Iterator[Any]:
    """Yield (path, node) in the file's order, through all links but dangling and cyclic ones.

    A link to another file raises InputError, unless `columns` selects only other variables.
    """
    yield path, node
    for key in node if isinstance(node, h5py.Group) else ():
        child_path = posixpath.join(path, key)
        if not isinstance(node.get(key, getlink=True), h5py.ExternalLink):
            if (child := node.get(key)) is not None and child not in (*ancestors, node):
                yield from walk_nodes(child, columns, child_path, (*ancestors, node))
        elif not columns or any(f"{name}/".startswith(f"{child_path}/") for name in columns):
            raise InputError(
                f"{child_path!r} is a link to another file: send that file,"
                " or name the other variables with --column"
            )


def describe_links(file: Any) -> tuple[Attributes, dict[Any, str]]:
    """Return the links by path, and the first path of each object.

    A link is a soft link, or a hard link to an object that has an earlier one. Its "target" is the
    object's first path, or None if it dangles, and "soft" is the path that a soft link stores.
    """
    first_paths = {file["/"]: ""}
    links = list(_find_links(file, "", first_paths))
    targets = {path: {"target": first_paths.get(node)} | link for path, node, link in links}
    return targets, first_paths


def select_links(links: Attributes, items: Sequence[tuple[Variable, Array]]) -> Attributes:
    """Return the links whose variables still equal their targets. Bounds may differ by name."""
    arrays, selected = {variable.name: array for variable, array in items}, dict(links)
    for name, array in arrays.items():
        if (path := find_link(name, selected)) is not None:
            target_name = f"{links[path]['target']}{name.removeprefix(path)}".lstrip("/")
            if target_name not in arrays or not _are_equal(array, arrays[target_name]):
                del selected[path]
    return selected


def find_link(path: str, links: Attributes) -> str | None:
    """Return the link that `path` is or goes through, if any."""
    return next((it for it in (path, *map(str, PurePosixPath(path).parents)) if it in links), None)


def write_links(file: Any, links: Attributes) -> None:
    for path, link in links.items():
        if "soft" in link:
            file[path] = h5py.SoftLink(link["soft"])
        elif (target := file.get(f"/{link['target']}")) is not None:
            file[path] = target


def _find_links(
    group: Any, group_path: str, first_paths: dict[Any, str]
) -> Iterator[tuple[str, Any, Attributes]]:
    """Yield each link's path, object and description, and add other objects to `first_paths`."""
    for key in group:
        if isinstance(link := group.get(key, getlink=True), h5py.ExternalLink):
            continue
        path, child = posixpath.join(group_path, key), group.get(key)
        if isinstance(link, h5py.SoftLink):
            yield path, child, {"soft": link.path}
        elif first_paths.setdefault(child, path) != path:
            yield path, child, {}
        elif isinstance(child, h5py.Group):
            yield from _find_links(child, path, first_paths)


def _are_equal(first: Array, second: Array) -> bool:
    return (first.shape, first.dtype) == (second.shape, second.dtype) and all(
        np.array_equal(left, right) if left.dtype.hasobject else left.tobytes() == right.tobytes()
        for left, right in zip(iterate_slabs(first), iterate_slabs(second), strict=True)
    )
