"""The catalogue and the objects together, and the rules for giving space back.

A version that is not live may be deleted once it `expires`. Retiring one gives it a lease, and
each replica renews the leases of those it is using, so a short use costs no write at all.
No promise rests on the clock: a replica that lets a lease lapse finds rows gone, and fails.
"""

import secrets
import shutil
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from sidecode_core.errors import UnavailableError
from sidecode_server.storage.catalogue import Catalogue
from sidecode_server.storage.faults import explained
from sidecode_server.storage.objects import Bucket, Bytes, Folder, Objects
from sidecode_server.storage.schema import State, chunks, home, strays, versions
from sidecode_server.storage.settings import StorageSettings

RESERVED_BYTES = 1 << 25  # Left free on the disk, for even a removal has to write.

_SWEPT_AT_ONCE = 200
_WRITING_SECONDS = 3600  # An object that nobody has listed by then was left by a crash.
_CLAIM = strays.delete().where(strays.c.object.in_(sa.bindparam("names")), strays.c.expires > 0)


@dataclass(frozen=True, eq=False)
class Pin:
    version: str


class Shelf:
    def __init__(self, settings: StorageSettings) -> None:
        self.settings = settings
        self.objects: Objects = (
            Bucket(settings.bucket) if settings.bucket else Folder(settings.data / "chunks")
        )
        self.catalogue = Catalogue(settings)
        try:
            self._mark_home()
            self.check()
        except BaseException:
            self.catalogue.close()
            raise
        self._lock = threading.Lock()
        self._by_user: dict[ExitStack, weakref.WeakSet[Pin]] = {}

    def check(self) -> None:
        """Raises unless the catalogue and the objects answer, and belong together."""
        with self.catalogue.reading() as database:
            marker = database.execute(home.select()).scalar_one()
        with explained():
            if not self.objects.has(marker):
                raise UnavailableError(
                    f"this catalogue keeps its chunks elsewhere, beside an object {marker}: give"
                    " the --bucket or --data of its other servers, or copy all of those objects"
                )

    def pin(self, version: str, until: ExitStack) -> Pin:
        """Keeps the version until the pin is dropped, or the stack closes."""
        pin = Pin(version)
        with self._lock:
            if until not in self._by_user:
                until.callback(self._unpin, until)
            self._by_user.setdefault(until, weakref.WeakSet()).add(pin)
        return pin

    def retire(self, database: sa.Connection, version: str) -> None:
        retired = {"state": State.RETIRED, "expires": time.time() + self.settings.lease_seconds}
        database.execute(versions.update().where(versions.c.id == version), retired)

    def has_room(self, size: int) -> bool:
        if self.settings.database and self.settings.bucket:
            return True
        with explained():
            return shutil.disk_usage(self.settings.data).free >= size + RESERVED_BYTES

    def write_object(self, data: Bytes) -> str:
        """The name of a new object, which will be deleted unless a transaction `claim`s it."""
        name = secrets.token_hex(16)
        with self.catalogue.writing(f"/{name}") as database:
            stray = {"object": name, "expires": time.time() + _WRITING_SECONDS}
            database.execute(strays.insert(), stray)
        with explained():
            self.objects.write(name, data)
        return name

    def claim(self, database: sa.Connection, names: Collection[str]) -> None:
        if names and database.execute(_CLAIM, {"names": names}).rowcount < len(names):
            raise UnavailableError("a chunk expired before it was listed")

    def condemn(self, database: sa.Connection, names: Collection[str]) -> None:
        """For objects that were written and are not needed. Those that are listed are spared."""
        database.execute(strays.update().where(strays.c.object.in_(names)), {"expires": 0})

    def renew_leases(self) -> None:
        with self._lock:
            used = {pin.version for pins in self._by_user.values() for pin in pins}
        if used:
            lease = time.time() + self.settings.lease_seconds
            short = versions.update().where(versions.c.id.in_(used), versions.c.expires < lease)
            with self.catalogue.writing("/sweep") as database:
                database.execute(short, {"expires": lease})

    def sweep(self) -> bool:
        """Deletes some of what has expired, and says whether more may remain."""
        now = time.time()
        dead = versions.c.expires < now
        # A version that a transaction is adding to is locked, and is skipped.
        unused = sa.select(versions.c.id).where(dead).with_for_update(skip_locked=True)
        overdue = sa.select(strays.c.object).where(strays.c.expires < now)
        with self.catalogue.writing("/sweep") as database:
            ids = database.scalars(unused.limit(_SWEPT_AT_ONCE)).all()
            listed = sa.select(chunks.c.object, sa.literal(0)).where(
                chunks.c.version.in_(ids), chunks.c.object.is_not(None)
            )
            database.execute(strays.insert().from_select(["object", "expires"], listed))
            database.execute(versions.delete().where(versions.c.id.in_(ids)))
            overdue = overdue.with_for_update(skip_locked=True).limit(_SWEPT_AT_ONCE)
            names = database.scalars(overdue).all()
            self.condemn(database, names)
        if not self.has_room(RESERVED_BYTES):
            self.catalogue.shrink()
        if names:
            with explained():
                self.objects.delete(names)
            with self.catalogue.writing("/sweep") as database:
                database.execute(strays.delete().where(strays.c.object.in_(names)))
        return _SWEPT_AT_ONCE in (len(ids), len(names))

    def _mark_home(self) -> None:
        """The first server to open a catalogue settles where its objects lie."""
        with self.catalogue.writing("/home") as database:
            if database.scalar(home.select()) is None:
                marker = f"home-{secrets.token_hex(8)}"
                self.objects.write(marker, np.empty(0, np.uint8))
                database.execute(home.insert(), {"marker": marker})

    def _unpin(self, user: ExitStack) -> None:
        with self._lock:
            del self._by_user[user]
