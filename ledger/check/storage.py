"""Finds what replaying cannot: damage to the database's own structures, and rows of no event."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from operator import methodcaller

import sqlalchemy as sa

from ledger.db.database import driver_of, in_groups
from ledger.errors import Problem
from ledger.events import streams
from ledger.log.tables import blobs, checkpoints, event_keys, events, nodes
from ledger.log.view import LogView

_SHOWN = 10


@contextmanager
def tolerant_text(connection: sa.Connection) -> Iterator[None]:
    """SQLite stores any bytes as text. Read broken ones as a wrong value, not as an outage."""
    driver = driver_of(connection)
    if not isinstance(driver, sqlite3.Connection):
        yield
        return
    driver.text_factory = methodcaller("decode", "utf-8", "replace")
    try:
        yield
    finally:
        driver.text_factory = str


def damage_in_file(connection: sa.Connection) -> list[Problem]:
    if connection.dialect.name != "sqlite":
        return []
    found = connection.exec_driver_sql(f"PRAGMA integrity_check({_SHOWN})").scalars()
    return [Problem("database file", message) for message in found if message != "ok"]


def stray_rows(view: LogView, key_rows: int) -> list[Problem]:
    """For a log whose every expected row was found: any further one is a stray."""
    connection = view.connection
    expected = {events: view.size, nodes: 2 * view.size - view.size.bit_count()}
    problems = [
        Problem(f"table {table.name}", f"It has {count} rows, where the log accounts for {wanted}.")
        for table, wanted in (expected | {event_keys: key_rows}).items()
        if (count := connection.scalar(sa.select(sa.func.count()).select_from(table))) != wanted
    ]
    impossible = sa.select(checkpoints.c.size).where(checkpoints.c.size < 1).limit(_SHOWN)
    for size in connection.scalars(impossible):
        problems.append(Problem(f"checkpoint {size}", "No log has that size."))
    named = sa.exists().where(event_keys.c.key == streams.mentions("") + blobs.c.digest)
    for digest in connection.scalars(sa.select(blobs.c.digest).where(~named).limit(_SHOWN)):
        problems.append(Problem(f"blob {digest}", "No event names it."))
    gapped = (
        sa.select(blobs.c.digest)
        .group_by(blobs.c.digest)
        .having(sa.func.max(blobs.c.part) - sa.func.min(blobs.c.part) >= sa.func.count())
    )
    for digest in connection.scalars(gapped.limit(_SHOWN)):
        problems.append(Problem(f"blob {digest}", "It has a part that does not belong to it."))
    return problems


def erased_but_stored(view: LogView) -> list[Problem]:
    stored = sa.select(blobs.c.digest).distinct()
    return [
        Problem(f"blob {digest}", "It was erased, but is still stored.")
        for group in in_groups(list(view.erased))
        for digest in view.connection.scalars(stored.where(blobs.c.digest.in_(group)))
    ]
