"""Moves the projections along the log.

The cursor is saved in the same transaction as its rows, so any number of callers, at any time,
do no harm. Only a theft or an erasure takes several transactions.
An event that cannot be projected raises, and the cursor stays before it.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import getppid
from typing import NamedTuple

import sqlalchemy as sa

from ledger.db.database import Lock, enlarge_cache
from ledger.db.query import Query
from ledger.errors import LedgerError, Unavailable
from ledger.forking import can_fork, forked
from ledger.log.tables import blobs
from ledger.log.view import LogView
from ledger.log.writer import Log
from ledger.projections import tables
from ledger.projections.changes import Changes, changes_since, first_reaching_back
from ledger.projections.cursor import CURSOR, save_cursor, size_in_cursor
from ledger.projections.notes import project_notes
from ledger.projections.runs import RUNS_AT_ONCE, RunRows, dependent_runs, draft_runs, project_runs
from ledger.projections.search import purge_index
from ledger.projections.serving import project_serving_runs
from ledger.projections.waiting import project_waiting

EVENTS_PER_STEP = 2000
ROWS_PER_TRANSACTION = 500  # of those that a theft or an erasure makes stale

_CURSOR = Query(sa.select(*CURSOR))
_SERVING_RUNS = sa.select(tables.serving_runs.c.digest)


class Draft(NamedTuple):
    """What can be worked out for a step before any lock is taken."""

    changes: Changes
    runs: dict[str, RunRows]


def draft(view: LogView, start: int) -> Draft:
    return _drafted(view, changes_since(view, start))


def _drafted(view: LogView, changes: Changes) -> Draft:
    return Draft(changes, draft_runs(view, sorted(changes.runs)[:RUNS_AT_ONCE]))


def project(view: LogView, target: sa.Connection, drafted: Draft) -> None:
    """Write the rows that the draft names into `target`, as of the view's size."""
    project_runs(view, target, *drafted)
    changes = drafted.changes
    project_serving_runs(view, target, changes.serving_runs, changes.manifests - changes.runs)
    if changes.has_erasure:
        purge_index(target)
    project_notes(view, target, drafted.changes.notes)
    project_waiting(view, target, drafted.changes)


def replay(
    view: LogView,
    target: sa.Connection,
    start: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """As `project`, in steps that keep memory bounded."""
    for first in range(start, view.size, EVENTS_PER_STEP):
        end = min(first + EVENTS_PER_STEP, view.size)
        step = view.at(end)
        project(step, target, draft(step, first))
        save_cursor(target, end)
        progress(end, view.size)


def projected_size(connection: sa.Connection) -> int | None:
    """How much of the log the projections cover. None if another version made them."""
    return size_in_cursor(*_CURSOR.rows(connection)[0])


def usable_size(connection: sa.Connection) -> int | None:
    """As `projected_size`, but also None where the tables were dropped."""
    present = set(sa.inspect(connection).get_table_names())
    return projected_size(connection) if present >= tables.metadata.tables.keys() else None


def catch_up(log: Log, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    """Project at least all that is committed now, and return the size reached."""
    with log.view() as view:
        goal, size = view.size, usable_size(view.connection)
    if size is None:
        with log.database.writing(Lock.PROJECTIONS) as connection:
            if usable_size(connection) is None:
                reset(connection)
    while size is None or size < goal:
        size = _step(log)
        progress(min(size, goal), goal)
    return size


def _step(log: Log) -> int:
    with log.view() as view:
        start = projected_size(view.connection)
        if start is None:
            raise Unavailable("Another release is making the projections. Stop it, or this one.")
        end = min(view.size, start + EVENTS_PER_STEP)
        if end <= start:
            return start
        if end < view.size:  # a backlog
            enlarge_cache(view.connection)
        if (far := first_reaching_back(view, start, end)) != start:
            end = end if far is None else far
            drafted = draft(view.at(end), start)
    return _reach_back(log, start) if far == start else _commit(log, start, end, drafted, end)


def _reach_back(log: Log, index: int) -> int:
    """Project one theft or erasure, in transactions that are short enough for writers to wait."""
    end = index + 1
    with log.view() as view:
        changes = changes_since(view.at(end), index)
        changes.runs |= dependent_runs(view.connection, changes.manifests)
        if changes.manifests - changes.runs:  # one may be a serving run's model
            changes.serving_runs.update(view.connection.scalars(_SERVING_RUNS))
    for part in changes.parts(ROWS_PER_TRANSACTION):
        with log.view() as view:
            drafted = _drafted(view.at(end), part)
        if (size := _commit(log, index, end, drafted, index)) != index:
            return size
    if changes.has_erasure:
        log.database.scrub([blobs, *tables.metadata.sorted_tables])
    # The cursor moves last, so after a crash all is done again.
    return _commit(log, index, end, Draft(Changes(), {}), end)


def _commit(log: Log, start: int, end: int, drafted: Draft, cursor: int) -> int:
    """Write rows as of `end`, unless another projector has moved on. Returns the cursor."""
    with log.database.writing(Lock.PROJECTIONS) as connection:
        if (size := projected_size(connection)) != start:
            return size or 0
        project(LogView(connection, log.log_cache, end), connection, drafted)
        save_cursor(connection, cursor)
    return cursor


def rebuild(log: Log, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    with log.database.writing(Lock.PROJECTIONS) as connection:
        reset(connection)
    return catch_up(log, progress)


def reset(connection: sa.Connection) -> None:
    """Replace every projection table, those of other versions too, with empty ones."""
    # Readers lock the cursor first, so any other order could deadlock with one.
    names = sa.inspect(connection).get_table_names()
    for name in sorted(names, key=lambda name: (name != tables.cursor.name, name)):
        if name.startswith(tables.PREFIX):
            # A full-text index takes its own tables with it.
            sa.Table(name, sa.MetaData()).drop(connection, checkfirst=True)
    tables.metadata.create_all(connection, checkfirst=False)
    save_cursor(connection, 0)


@contextmanager
def projecting_meanwhile(log: Log) -> Iterator[None]:
    """Projects on a second core. The caller still catches up, and meets any error then."""
    if not can_fork():
        yield
        return
    log.database.close()

    appended = multiprocessing.get_context("fork").Event()

    def follow() -> list[int]:
        parent = getppid()
        while getppid() == parent and not appended.wait(0.02):
            catch_up(log)
        return []

    with forked(follow) as follower:
        yield
        appended.set()
        with suppress(LedgerError):
            list(follower)  # so that the step that it is in is not wasted
