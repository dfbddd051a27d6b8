"""Replays the projections into a scratch database, and compares them row by row."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import sqlalchemy as sa

from ledger.check.ranges import Audited
from ledger.db.database import enlarge_cache
from ledger.errors import Problem, Unavailable
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.log.writer import Log
from ledger.projections import projector, tables
from ledger.projections.changes import first_reaching_back
from ledger.projections.cursor import save_cursor
from ledger.projections.search import indexed_tokens

_REMEDY = "Run `kledger rebuild`."


def await_projections(log: Log) -> None:
    """Catch up only where a replay could not match otherwise, since that may overwrite damage."""
    with log.database.reading() as connection:
        comparable = _comparable_size(LogView(connection, LogCache())) is not None
    if not comparable:
        projector.catch_up(log)


class Replay:
    """Takes the audited ranges in order, as far as the stored projections have got."""

    def __init__(self, view: LogView, scratch: sa.Connection) -> None:
        self._view, self._scratch = view, scratch
        self._error: Exception | None = None
        self.size = 0
        with self._postponing():
            if (size := _comparable_size(view)) is None:
                raise Unavailable("The projections changed under the check. Run it again.")
            self.size = size

    def add(self, audited: Audited) -> None:
        end = min(audited.end, self.size)
        if self._error or end <= audited.start:
            return
        with self._postponing():
            step, drafted = self._view.at(end), audited.draft
            if not drafted or (audited.end, audited.erased) != (end, len(self._view.erased)):
                drafted = projector.draft(step, audited.start)
            projector.project(step, self._scratch, drafted)
            save_cursor(self._scratch, end)

    def problems(self) -> list[Problem]:
        """For a log that has passed its audit."""
        if self._error:
            raise self._error
        if self.size > self._view.size:
            return [Problem("projections", f"They cover {self.size} events, too many.")]
        stored, replay = self._view.connection, self._scratch
        found = (_difference(table, stored, replay) for table in tables.metadata.sorted_tables)
        return list(filter(None, found)) or _index_problems(stored, replay)

    @contextmanager
    def _postponing(self) -> Iterator[None]:
        """Damage to the log can break a replay in any way, and the audit names it better."""
        try:
            yield
        except Exception as error:
            self._error = error


@contextmanager
def scratch_database() -> Iterator[sa.Connection]:
    """SQLite's nameless database: it spills to disk, and leaves nothing behind even if killed."""
    engine = sa.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(""), poolclass=sa.NullPool
    )
    with engine.begin() as connection:
        for pragma in ("journal_mode = OFF", "synchronous = OFF"):
            connection.exec_driver_sql(f"PRAGMA {pragma}")
        enlarge_cache(connection, 64)
        projector.reset(connection)
        yield connection


def projected_rows(connection: sa.Connection, table: sa.Table) -> Iterator[tuple[Any, ...]]:
    """Without the cursor's checksum, which is salted, and is checked whenever it is read."""
    columns = (column for column in table.columns if column is not tables.cursor.c.checksum)
    query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=1000)
    with connection.execute(query) as rows:
        yield from map(tuple, rows)


def _comparable_size(view: LogView) -> int | None:
    """None while projections are of another version, or may be partway through an event."""
    size = projector.usable_size(view.connection)
    if size is None or first_reaching_back(view, size, view.size) is not None:
        return None
    return size


def _index_problems(stored: sa.Connection, replay: sa.Connection) -> list[Problem]:
    """SQLite's full-text index is written apart from its table, so the two can disagree."""
    where = f"full-text index {tables.SEARCH_INDEX}"
    if stored.dialect.name != "sqlite":
        indexes = sa.inspect(stored).get_indexes(tables.search.name)
        present = any(index["name"] == tables.SEARCH_INDEX for index in indexes)
        return [] if present else [Problem(where, f"It is missing. {_REMEDY}")]
    try:
        pairs = zip_longest(indexed_tokens(stored), indexed_tokens(replay))
        if all(found == right for found, right in pairs):
            return []
    except sa.exc.DatabaseError as error:
        return [Problem(where, f"It cannot be read: {error.orig}. {_REMEDY}")]
    return [Problem(where, f"It differs from a replay. {_REMEDY}")]


def _difference(table: sa.Table, stored: sa.Connection, replay: sa.Connection) -> Problem | None:
    for found, right in zip_longest(projected_rows(stored, table), projected_rows(replay, table)):
        if found != right:
            row = dict(zip(table.columns.keys(), right or found, strict=False))
            key = ", ".join(f"{column.name} {row[column.name]}" for column in table.primary_key)
            return Problem(f"table {table.name}, at {key}", f"It differs from a replay. {_REMEDY}")
    return None
