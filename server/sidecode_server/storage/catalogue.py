"""The database, and all that differs between SQLite and PostgreSQL."""

import contextlib
import dataclasses
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sidecode_core.errors import InputError
from sidecode_server.storage import migrations
from sidecode_server.storage.faults import explained, preparing
from sidecode_server.storage.objects import make_private
from sidecode_server.storage.schema import Select
from sidecode_server.storage.settings import StorageSettings

_WAIT_SECONDS = 30  # For a lock, or for a connection from the pool.
_ENGINE = {
    "isolation_level": "AUTOCOMMIT",  # A read is one round trip. A write says BEGIN itself.
    "pool_size": 16,
    "max_overflow": 0,
    "pool_timeout": _WAIT_SECONDS,
}
_SQLITE = (
    "journal_mode = WAL",
    "synchronous = FULL",  # Under NORMAL, a loss of power could undo an acknowledged commit.
    "fullfsync = ON",  # On macOS, fsync stops at the drive's volatile cache. Others ignore it.
    "foreign_keys = ON",
)
_POSTGRESQL = {
    "client_encoding": "utf8",  # Or a database in SQL_ASCII would give bytes for text.
    # These give up on a database that has gone silent.
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
}
_POSTGRESQL_BEGIN = (
    # Under a stricter default, a transaction would see the catalogue as it was before its turn.
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    # This frees the locks of a replica that died. PgBouncer refuses it as a startup parameter.
    f" SET LOCAL idle_in_transaction_session_timeout = '{_WAIT_SECONDS}s';"
    " SELECT pg_advisory_xact_lock({lock})"
)


class Catalogue:
    """Opening it creates the tables, or brings them up to date."""

    def __init__(self, settings: StorageSettings) -> None:
        self._thread_lock = threading.Lock()  # Quicker than the file lock's wait, which polls.
        self._file_lock = filelock.FileLock(settings.data / "lock")
        with preparing(settings.data), contextlib.ExitStack() as stack:
            if settings.database:
                self._engine = _open_postgresql(settings.database)
            else:
                self._engine = _open_sqlite(settings.sqlite)
                # A new file's change to WAL fails, where it might wait, if another process has it.
                stack.enter_context(self._file_lock)
            try:
                with self.writing("/schema") as database:
                    migrations.upgrade(database)
            except BaseException:
                self.close()
                raise

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Each statement sees the catalogue at one moment, but two may see different moments."""
        with explained(), self._engine.connect() as database:
            yield database

    @contextlib.contextmanager
    def writing(self, subject: str) -> Iterator[sa.Connection]:
        """A transaction, durable when it ends. Those with one subject take turns on all replicas.

        The subject is an array's name, or else has a slash, as no name does.
        """
        is_sqlite = self._engine.name == "sqlite"
        with self._lock_sqlite() if is_sqlite else self.reading() as database:
            turn = _POSTGRESQL_BEGIN.format(lock=zlib.crc32(subject.encode()))
            database.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else turn)
            yield database
            database.commit()

    def shrink(self) -> None:
        """SQLite's files give space back only at a checkpoint, for which writers wait."""
        if self._engine.name == "sqlite":
            with self._lock_sqlite() as database:
                database.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def _lock_sqlite(self) -> Iterator[sa.Connection]:
        """Yield a connection while no other thread or process writes or checkpoints.

        Before SQLite 3.51.3, a checkpoint concurrent with a write can corrupt the database.
        """
        with (
            self._thread_lock,
            explained(),
            self._file_lock.acquire(timeout=_WAIT_SECONDS, poll_interval=0.002),
            self._engine.connect() as database,
        ):
            yield database


def upsert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insertion that can say what to do `on_conflict`."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def select_fields(kind: type, table: sa.Table) -> Select:
    """The columns that are named as a dataclass's fields, in their order."""
    return sa.select(*(table.c[field.name] for field in dataclasses.fields(kind)))


def _open_postgresql(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address).set(drivername="postgresql+psycopg")
    except (ValueError, sa.exc.ArgumentError):
        raise InputError("the database's address is not a valid URL") from None
    if "@" in (url.host or ""):  # The log would show the password's end, as an unknown host.
        raise InputError("write an @ in the database's password as %40")
    return sa.create_engine(
        url.set(query={**_POSTGRESQL, **url.query}),
        pool_pre_ping=True,
        # A transaction pooler may run the next statement in a session that has not prepared it.
        connect_args={"prepare_threshold": None},
        **_ENGINE,
    )


def _open_sqlite(path: Path) -> sa.Engine:
    make_private(path.parent)
    if not path.exists():  # The folder may be older, and open. SQLite's other files take this mode.
        path.touch(0o600)
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, **_ENGINE)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.execute("PRAGMA auto_vacuum = FULL")  # Only an empty file takes this.
        for pragma in _SQLITE:
            connection.execute(f"PRAGMA {pragma}")

    return engine
