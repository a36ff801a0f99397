"""A client of the server's REST API."""

import io
import os
from collections.abc import Sequence
from typing import Any, BinaryIO, Self, cast
from urllib.parse import quote

from sidecode.arrays import as_dataset, as_object
from sidecode.formats.layout import set_carried
from sidecode.rest import Progress, Rest, counted
from sidecode_core import model_file, network
from sidecode_core.dataset import Dataset, container
from sidecode_core.errors import InputError, UnknownNameError
from sidecode_core.header import check_name

Record = dict[str, Any]  # The server's /docs lists the fields of each.

_PAGE = 1000
_FILTERS = ("sender", "name", "codec", "promise", "since", "until", "before")


class Admin:
    """Puts, fetches, lists and removes whole arrays and models, and reads the server's records."""

    def __init__(
        self,
        url: str = f"http://{network.HTTP_ADDRESS}",
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        """`ca` is a PEM file of the authority to trust, in place of the system's."""
        self._rest = Rest(url, token, ca)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rest.close()

    def put(
        self,
        name: str,
        values: Any,
        *,
        replace: bool = False,
        columns: Sequence[str] | None = None,
        progress: Progress | None = None,
    ) -> Record:
        """Takes what `send` takes, and returns once it is durable."""
        dataset = as_dataset(values, columns)
        return self._upload(_path("arrays", name), dataset, progress, replace=replace)

    def get(self, name: str) -> Any:
        """A numpy array or, if it has labels, a pandas DataFrame or an xarray Dataset."""
        file = io.BytesIO()
        self.download(name, file)
        file.seek(0)
        return as_object(container.collect(file))

    def download(self, name: str, file: BinaryIO, progress: Progress | None = None) -> None:
        """Writes a .npy file or, if it has labels, a .sidecode file, in bounded memory."""
        file.writelines(self._rest.pieces(_path("arrays", name), progress))

    def entry(self, name: str) -> Record:
        return cast(Record, self._rest.json("GET", f"{_path('arrays', name)}/entry"))

    def remove(self, name: str) -> None:
        self._rest.delete(_path("arrays", name))

    def arrays(self, prefix: str = "") -> list[Record]:
        """All whose names begin so, by name."""
        if not prefix.isprintable():
            return []
        entries: list[Record] = []
        while True:
            after = entries[-1]["name"] if entries else ""
            entries += (page := self._list("/v1/arrays", prefix=prefix, after=after, limit=_PAGE))
            if len(page) < _PAGE:
                return entries

    def put_model(
        self, name: str, model: bytes | str | os.PathLike[str], *, replace: bool = False
    ) -> Record:
        """Takes a model file's path, or its bytes."""
        if not isinstance(model, bytes | str | os.PathLike):
            raise InputError(f"a {type(model).__name__} is not a model file: save it first")
        data = model if isinstance(model, bytes) else model_file.read(model)
        options = {"content": data, "params": {"replace": replace}}
        return cast(Record, self._rest.json("PUT", _path("models", name), **options))

    def get_model(self, name: str) -> bytes:
        return b"".join(self._rest.pieces(_path("models", name)))

    def remove_model(self, name: str) -> None:
        self._rest.delete(_path("models", name))

    def models(self) -> list[Record]:
        return self._list("/v1/models")

    def transfers(self, limit: int = 100, **filters: str | float) -> list[Record]:
        """Newest first. The filters are those of /v1/transfers."""
        if unknown := filters.keys() - _FILTERS:  # The server would ignore it, and list them all.
            raise InputError(f"no filter is named {min(unknown)!r}: use {', '.join(_FILTERS)}")
        return self._list("/v1/transfers", limit=limit, **filters)

    def rounds(self, number: int) -> list[Record]:
        """Of the transfer whose record has that `number`."""
        return self._list(f"/v1/transfers/{number:d}/rounds")

    def measure(
        self,
        name: str,
        source: Any,
        *,
        columns: Sequence[str] | None = None,
        progress: Progress | None = None,
    ) -> Record:
        """Has the server compare a sent array with its source. Returns the transfer's record."""
        check_name(name)
        if not (records := self.transfers(1, name=name)):
            raise UnknownNameError(f"the server has no record of a transfer to {name!r}")
        path = f"/v1/transfers/{records[0]['number']}/source"
        dataset = as_dataset(source, columns)
        sent = [variable["name"] for variable in self.entry(name)["variables"]]
        if dataset.labels and all(sent) and sent != dataset.labels.names:
            if missing := set(sent) - {variable.name for variable in dataset.labels.variables}:
                raise InputError(f"the source has no column {min(missing)!r}, which was sent")
            dataset = set_carried(as_dataset(dataset, sent), sent)  # The sender chose others.
        return self._upload(path, dataset, progress)

    def stats(self) -> Record:
        return cast(Record, self._rest.json("GET", "/v1/stats"))

    def _list(self, path: str, /, **query: str | float) -> list[Record]:
        return cast(list[Record], self._rest.json("GET", path, params=query))

    def _upload(
        self, path: str, dataset: Dataset, progress: Progress | None, **query: bool
    ) -> Record:
        size = container.size(dataset)
        options = {
            "content": counted(container.pieces(dataset), size, progress),
            "headers": {"Content-Length": str(size)},
            "params": query,
        }
        return cast(Record, self._rest.json("PUT", path, **options))


def _path(kind: str, name: str) -> str:
    check_name(name)
    return f"/v1/{kind}/{quote(name, safe='')}"
