"""All that a server keeps. Every method blocks, and may be called from any thread."""

import secrets
import sys
import time
from contextlib import ExitStack
from typing import Self

from sidecode_core import npy
from sidecode_core.dataset import Dataset, container
from sidecode_core.device import Device
from sidecode_core.header import check_name
from sidecode_core.manifest import Manifest
from sidecode_server.models.base import DecoderModel
from sidecode_server.storage import entries
from sidecode_server.storage.draft import Draft
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.housekeeping import housekeeping
from sidecode_server.storage.intake import Intake
from sidecode_server.storage.models import Models
from sidecode_server.storage.records import Records
from sidecode_server.storage.schema import versions
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.shelf import Shelf
from sidecode_server.storage.stored import StoredDataset
from sidecode_server.storage.tail import Tail
from sidecode_server.storage.tokens import Tokens
from sidecode_server.storage.totals import Totals

__all__ = ["Entry", "Holdings", "Store"]


class Store:
    """Any number may be open on the same settings: none holds anything that another needs."""

    def __init__(self, settings: StorageSettings) -> None:
        self.shelf = Shelf(settings)
        self._catalogue = self.shelf.catalogue
        self.tokens = Tokens(self._catalogue)
        self.models = Models(self._catalogue)
        self.records = Records(self._catalogue)
        self.totals = Totals(self._catalogue)
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self._running.callback(self._catalogue.close)
        self._running.enter_context(housekeeping(self.shelf, self.records))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def holdings(self, pins: ExitStack, sender: str, device: Device) -> "Holdings":
        return Holdings(self, pins, sender, device)

    def entry(self, name: str) -> Entry:
        with self._catalogue.reading() as database:
            return entries.require(database, name)

    def entries(self, prefix: str = "", after: str = "", limit: int = 1000) -> list[Entry]:
        """By name. For the next page, give the last entry's name as `after`."""
        name = versions.c.name
        first = name > after if after >= prefix else name >= prefix  # An index takes one bound.
        query = entries.LIVE.where(first, name < prefix + chr(sys.maxunicode))
        with self._catalogue.reading() as database:
            return list(map(Entry.from_row, database.execute(query.order_by(name).limit(limit))))

    def read(self, name: str, pins: ExitStack) -> StoredDataset:
        """As it is now, and readable until `pins` closes."""
        return StoredDataset(self.shelf, self.entry(name), pins)

    def put(self, name: str, stream: npy.Stream, replace: bool) -> Entry:
        """Stores what `container.pieces` writes: for a plain array, its .npy file."""
        check_name(name)
        contents = container.read(stream)
        variables = entries.variables_of(contents.layouts, contents.labels)
        entry = Entry.of(name, secrets.token_hex(16), variables, time.time())
        with ExitStack() as pins:
            labels = contents.packed_labels
            draft = Draft(self.shelf, entry, labels, pins, replace=replace, resumable=False)
            with self._catalogue.reading() as database:
                draft.check_name_is_free(entries.find(database, name))
            count = 0
            for count, (variable, box, values) in enumerate(contents.slabs, 1):
                draft.add(variable, count, box, values)
            with draft.transaction() as database:
                draft.publish(database, count)
                return entries.require(database, name)

    def remove(self, name: str) -> None:
        with self._catalogue.writing(name) as database:
            self.shelf.retire(database, entries.require(database, name).version)


class Holdings:
    """The store as one stream sees it: a `holdings.Holdings`."""

    def __init__(self, store: Store, pins: ExitStack, sender: str, device: Device) -> None:
        self._store = store
        self._pins = pins
        self._sender = sender
        self._device = device
        self._opened: dict[str, StoredDataset] = {}

    def dataset(self, name: str) -> Dataset:
        """A feed asks at every frame, and gets the same object while the array is the same."""
        entry, previous = self._store.entry(name), self._opened.get(name)
        if previous is None or previous.entry != entry:
            self._opened[name] = StoredDataset(self._store.shelf, entry, self._pins)
            self._opened[name].selections = previous.selections if previous else {}
        return self._opened[name]

    def model(self, name: str) -> DecoderModel:
        return self._store.models.loaded(name, self._device)

    def destination(self, manifest: Manifest) -> Intake:
        return Intake(self._store.shelf, manifest, self._sender, self._pins)

    def tail(self, name: str) -> Tail:
        return Tail(self._store.shelf, name, self._sender, self._pins)
