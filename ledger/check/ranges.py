"""Audits a log in ranges, on every core. What an audit has parsed also serves the replay."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from ledger.check.log import EVENTS_PER_STEP, audit_step
from ledger.check.storage import tolerant_text
from ledger.db.database import Database, enlarge_cache
from ledger.forking import can_fork, forked
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.projections.projector import Draft, draft

_MOST_PROCESSES = 8  # beyond that, they wait for the one that writes the replay


class Audited(NamedTuple):
    start: int
    end: int
    key_rows: int
    erased: int  # how many blobs, in the snapshot that the draft was made from
    draft: Draft | None


@contextmanager
def range_audits(database: Database) -> Iterator[Callable[[LogView], Iterator[Audited]]]:
    """Yields a function that audits a view of the whole log, which must be opened after entry.

    Each range takes those before it on trust. They come in order, so the first fault is raised.
    """
    with database.reading() as connection:
        starts = range(0, LogView(connection, LogCache()).size - EVENTS_PER_STEP, EVENTS_PER_STEP)
    count = min(len(os.sched_getaffinity(0)), len(starts), _MOST_PROCESSES) if can_fork() else 0
    with ExitStack() as stack:
        children = []
        if count > 1:
            database.close()
            shares = (partial(_in_child, database, starts[n::count]) for n in range(count))
            children = [stack.enter_context(forked(share)) for share in shares]

        def audit(view: LogView) -> Iterator[Audited]:
            for number, start in enumerate(range(0, view.size, EVENTS_PER_STEP)):
                is_shared = children and start in starts
                yield next(children[number % count]) if is_shared else _audit(view, start)

        yield audit


def _in_child(database: Database, starts: range) -> Iterator[Audited]:
    with database.reading() as connection, tolerant_text(connection):
        enlarge_cache(connection)
        view = LogView(connection, LogCache())
        yield from (_audit(view, start) for start in starts)


def _audit(view: LogView, start: int) -> Audited:
    history, drafted = audit_step(view, start), None
    with suppress(Exception):  # the replay meets it again, once no damage can be its cause
        drafted = draft(history, start)
    return Audited(start, history.size, history.key_rows, len(history.erased), drafted)
