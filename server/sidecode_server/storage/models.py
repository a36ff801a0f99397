"""Model files, kept in the catalogue."""

import functools
import hashlib
import time
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from sidecode_core.device import Device
from sidecode_core.errors import NameTakenError, UnknownNameError
from sidecode_core.header import check_name
from sidecode_server.models import load
from sidecode_server.models.base import DecoderModel
from sidecode_server.storage.catalogue import Catalogue, select_fields
from sidecode_server.storage.schema import Select, models

_CACHED_MODELS = 8


@dataclass(frozen=True)
class ModelEntry:
    name: str
    digest: str  # SHA-256.
    bytes: int
    description: dict[str, Any]
    modified: float


class Models:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cached = functools.lru_cache(_CACHED_MODELS)(self._load)

    def put(self, name: str, data: bytes, description: dict[str, Any], replace: bool) -> ModelEntry:
        check_name(name)
        digest = hashlib.sha256(data).hexdigest()
        entry = ModelEntry(name, digest, len(data), description, time.time())
        with self._catalogue.writing("/models") as database:
            existed = database.execute(models.delete().where(models.c.name == name)).rowcount
            if existed and not replace:
                raise NameTakenError(f"model {name!r} exists: choose another name, or replace it")
            database.execute(models.insert(), {"data": data, **asdict(entry)})
        return entry

    def get(self, name: str) -> bytes:
        return bytes(self._find(name, sa.select(models.c.data)))

    def loaded(self, name: str, device: Device) -> DecoderModel:
        return self._cached(name, self._find(name, sa.select(models.c.digest)), device)

    def all(self) -> list[ModelEntry]:
        with self._catalogue.reading() as database:
            rows = database.execute(select_fields(ModelEntry, models).order_by(models.c.name))
            return [ModelEntry(*row) for row in rows]

    def remove(self, name: str) -> None:
        with self._catalogue.writing("/models") as database:
            if not database.execute(models.delete().where(models.c.name == name)).rowcount:
                raise _unknown(name)

    def _load(self, name: str, digest: str, device: Device) -> DecoderModel:
        query = sa.select(models.c.data).where(models.c.digest == digest)
        return load(self._find(name, query), device)

    def _find(self, name: str, query: Select) -> Any:
        with self._catalogue.reading() as database:
            found = database.scalar(query.where(models.c.name == name))
        if found is None:
            raise _unknown(name)
        return found


def _unknown(name: str) -> UnknownNameError:
    return UnknownNameError(f"the server has no model named {name!r}")
