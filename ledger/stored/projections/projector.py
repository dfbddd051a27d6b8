"""Moves the projections along the log.

The cursor is saved in the same transaction as its rows, so any number of callers, at any time,
do no harm. An event that cannot be projected raises, and the cursor stays before it.
"""

from collections.abc import Callable

import sqlalchemy as sa

from ledger.errors import CheckFailed
from ledger.pure.canonical import digest_json
from ledger.stored.database import Lock, insert_rows
from ledger.stored.log.tables import blobs
from ledger.stored.log.view import LogView
from ledger.stored.log.writer import Log
from ledger.stored.projections import tables
from ledger.stored.projections.changes import changes_since
from ledger.stored.projections.notes import project_notes
from ledger.stored.projections.runs import project_runs
from ledger.stored.projections.serving import project_serving_runs

EVENTS_PER_STEP = 1000

_CURSOR = sa.select(tables.cursor)


def project(view: LogView, target: sa.Connection, start: int) -> None:
    """Take the projections in `target` from log size `start` to the view's."""
    changes = changes_since(view, start)
    project_runs(view, target, changes.manifests)
    project_serving_runs(view, target, changes.manifests)
    project_notes(view, target, changes.notes)
    _save_cursor(target, view.size)


def replay(
    view: LogView,
    target: sa.Connection,
    start: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """As `project`, in steps that keep memory bounded."""
    for first in range(start, view.size, EVENTS_PER_STEP):
        end = min(first + EVENTS_PER_STEP, view.size)
        project(view.at(end), target, first)
        progress(end, view.size)


def projected_size(connection: sa.Connection) -> int | None:
    """How much of the log the projections cover. None if another version made them."""
    row = connection.execute(_CURSOR).first()
    if row is None:
        return None
    if row.checksum != _checksum(str(row.version), str(row.size)):
        raise CheckFailed(f"The table {tables.cursor.name} is damaged. Run `kledger rebuild`.")
    return int(row.size) if row.version == tables.VERSION else None


def usable_size(connection: sa.Connection) -> int | None:
    """As `projected_size`, but also None where the tables were dropped."""
    present = set(sa.inspect(connection).get_table_names())
    return projected_size(connection) if present >= tables.metadata.tables.keys() else None


def catch_up(log: Log, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    """Project at least all that is committed now, and return the size reached."""
    with log.view() as view:
        goal, size = view.size, usable_size(view.connection)
    while size is None or size < goal:
        with log.database.writing(Lock.PROJECTIONS) as connection:
            start = usable_size(connection) if size is None else projected_size(connection)
            if start is None:
                reset(connection)
                start = 0
            view = LogView(connection, log.memo)
            size = min(view.size, start + EVENTS_PER_STEP)
            if size > start:
                project(view.at(size), connection, start)
            has_erased = any(start <= at < size for at in view.erased.values())
        if has_erased:
            log.database.scrub([blobs, tables.runs, tables.states, tables.serving_runs])
        progress(min(size, goal), goal)
    return size


def rebuild(log: Log, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    with log.database.writing(Lock.PROJECTIONS) as connection:
        reset(connection)
    return catch_up(log, progress)


def reset(connection: sa.Connection) -> None:
    """Replace every projection table, those of other versions too, with empty ones."""
    # Readers lock the cursor first, so any other order could deadlock with one.
    names = sa.inspect(connection).get_table_names()
    for name in sorted(names, key=lambda name: name != tables.cursor.name):
        if name.startswith(tables.PREFIX):
            sa.Table(name, sa.MetaData()).drop(connection)
    tables.metadata.create_all(connection, checkfirst=False)
    _save_cursor(connection, 0)


def _save_cursor(connection: sa.Connection, size: int) -> None:
    connection.execute(tables.cursor.delete())
    row = (tables.VERSION, size, _checksum(tables.VERSION, str(size)))
    insert_rows(connection, tables.cursor, [row])


def _checksum(version: str, size: str) -> str:
    """Tells a damaged cursor from one of another version, which is rebuilt without complaint."""
    return digest_json([version, size])
