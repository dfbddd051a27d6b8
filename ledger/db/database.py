"""Connections and transactions, alike on SQLite and PostgreSQL."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, CompileError, DBAPIError, SQLAlchemyError

from ledger.db import engines
from ledger.db.engines import parse_url, postgres_engine, sqlite_engine
from ledger.db.locks import file_lock, lock_statement
from ledger.errors import DamagedDatabase, Unavailable

T = TypeVar("T")

# Byte order on both databases, so that prefix ranges and sorted pages agree.
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# SQLite makes a primary key its row id only if the type is spelled INTEGER.
Integer = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_PARAMETERS_PER_QUERY = 2000
# How long SQLite's log grows before it is copied back. A short one is flushed faster, since it is
# overwritten in place. Bulk commits rewrite the same index pages, which a long one copies once.
_WAL_PAGES = {False: "1000", True: "32000"}
_BULK_ROWS = 1000


class Lock(IntEnum):
    """Who is writing. PostgreSQL lets one of each write at a time; SQLite, one in all."""

    LOG = 0x6B6C0001
    PROJECTIONS = 0x6B6C0002
    HEARTBEATS = 0x6B6C0010
    WITNESSES = 0x6B6C0007


class Database:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.path = Path(self.url.database or "") if self.is_sqlite else None
        try:
            self.engine = sqlite_engine(self.url) if self.is_sqlite else postgres_engine(self.url)
        except ImportError:
            raise Unavailable(
                "PostgreSQL needs its driver: install kernel-ledger with the `postgres` extra."
            ) from None

    def __str__(self) -> str:
        return str(self.path or self.url.set(query={}).render_as_string(hide_password=True))

    @property
    def is_read_only(self) -> bool:
        return bool(self.path and not os.access(self.path, os.W_OK))

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self, *, snapshot: bool = True) -> Iterator[sa.Connection]:
        """In a snapshot, nothing that commits meanwhile is seen.

        Doing without saves two round trips. It is safe for one statement on the
        projections with any number on the log, whose rows never change.
        """
        with self._explained(), self.engine.connect() as connection:
            driver = driver_of(connection)  # the pool rolls back what is begun here
            if snapshot:
                level = "" if self.is_sqlite else "ISOLATION LEVEL REPEATABLE READ READ ONLY"
                driver.execute(f"BEGIN {level}")
            yield connection

    @contextmanager
    def writing(self, lock: Lock, *, patient: bool = False) -> Iterator[sa.Connection]:
        """A transaction that sees all that earlier holders of `lock` committed.

        `patient` is for one that waits on a file or the network, and must not be taken for hung.
        """
        with self._explained(), self._file_lock(), self.engine.begin() as connection:
            driver = driver_of(connection)
            if not self.is_sqlite:
                taking = lock_statement(lock.value, patient)
                driver.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {taking}")
                yield connection
                return
            self.require_in_place(connection)
            # A receipt means durable. A power cut may take projections back: they catch up.
            _set_pragma(connection, "synchronous", "NORMAL" if lock is Lock.PROJECTIONS else "FULL")
            driver.execute("BEGIN IMMEDIATE")
            before = driver.total_changes
            yield connection
            is_bulk = driver.total_changes - before > _BULK_ROWS
            _set_pragma(connection, "wal_autocheckpoint", _WAL_PAGES[is_bulk])

    def require_in_place(self, connection: sa.Connection) -> None:
        if self.path:
            engines.require_in_place(self.path, connection.info["file"])

    def scrub(self, tables: Sequence[sa.Table]) -> None:
        """Push deleted rows out of the files, as far as readers in progress allow."""
        # The lock guards against a fault of SQLite before 3.51.3: a checkpoint beside another
        # connection's commit can lose pages. Writers wait for it, so it waits little for readers.
        with self._explained(), self._file_lock(), self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA busy_timeout = 1000")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                connection.invalidate()  # rather than pool it with the short timeout
            else:
                connection.exec_driver_sql(f"VACUUM {', '.join(table.name for table in tables)}")

    def shrink(self) -> None:
        """Give SQLite's free pages back to the disk, where they are over a tenth of the file."""
        if self.is_sqlite:
            with self._explained(), self._file_lock(), self.engine.connect() as connection:
                query = "SELECT * FROM pragma_freelist_count, pragma_page_count"
                free, pages = connection.exec_driver_sql(query).one()
                if free > pages / 10:
                    connection.exec_driver_sql("VACUUM")

    def _file_lock(self) -> AbstractContextManager[None]:
        # SQLite's own busy handler sleeps and retries, so a busy writer can starve the others.
        return file_lock(f"{self.path}-lock") if self.is_sqlite else nullcontext()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if _is_bug(cause):
                raise  # a 503 would have clients retry it
            detail = str(cause).partition("\n")[0][:300]
            if getattr(cause, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
                raise DamagedDatabase(f"The database {self} is damaged: {detail}.") from error
            raise Unavailable(f"The database {self} failed: {detail}", code="database") from error


def is_database_error(connection: sa.Connection, error: Exception) -> bool:
    return isinstance(error, (SQLAlchemyError, connection.dialect.loaded_dbapi.Error))


def _is_bug(error: BaseException | None) -> bool:
    """A fault of the statement. A missing table or right is the database's, so it is none."""
    if isinstance(error, ArgumentError | CompileError | sqlite3.ProgrammingError):
        return True
    state = getattr(error, "sqlstate", None) or ""
    if state.startswith(("22", "42")):  # PostgreSQL's classes for bad data and bad statements
        return state not in ("42P01", "42501")
    return isinstance(error, sqlite3.OperationalError) and str(error).endswith("syntax error")


def run_prepared(
    connection: sa.Connection, statement: str, values: Sequence[Any]
) -> list[tuple[Any, ...]]:
    """For PostgreSQL alone."""
    rows: list[tuple[Any, ...]] = connection.info["prepared"].run(statement, values)
    return rows


def in_groups(values: Sequence[T], size: int = _PARAMETERS_PER_QUERY) -> Iterator[Sequence[T]]:
    """Slices that fit the parameters of one query."""
    return (values[start : start + size] for start in range(0, len(values), size))


def starts_with(column: sa.ColumnElement[str], prefix: str) -> sa.ColumnElement[bool]:
    """As LIKE 'prefix%', but as a range, which both databases answer from an index."""
    return sa.and_(column >= prefix, column < prefix + "\U0010ffff")


def driver_of(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def _set_pragma(connection: sa.Connection, name: str, value: str) -> None:
    if connection.info.get(name) != value:
        connection.info.pop(name, None)
        driver_of(connection).execute(f"PRAGMA {name} = {value}")
        connection.info[name] = value


def enlarge_cache(connection: sa.Connection, mebibytes: int = 32) -> None:
    """SQLite's page cache, for bulk work. It lasts as long as the driver's connection."""
    if connection.dialect.name == "sqlite":
        driver_of(connection).execute(f"PRAGMA cache_size = -{mebibytes << 10}")
