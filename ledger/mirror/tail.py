"""Appends to a database the part of a log that it lacks, in one audited transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from keys.notes import NoteKey, SignatureLine, split_note
from ledger.check.log import audit_log
from ledger.db import migrations
from ledger.db.database import Database, Lock, driver_of, enlarge_cache, in_groups
from ledger.db.inserting import insert_rows
from ledger.errors import CheckFailed
from ledger.events import AnyEvent
from ledger.events.authority import require_pinned_root
from ledger.events.entries import read_entry
from ledger.log import blobs, tables
from ledger.log.batch import write_entries
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.mirror.blobs import copy_blobs
from ledger.mirror.checkpoints import Demand, fetch_checkpoint
from ledger.mirror.forks import require_extension, require_same
from ledger.mirror.sources import Absent, Source
from ledger.tlog import tiles
from ledger.tlog.checkpoint import parse_unverified

Progress = Callable[[str, int, int], None]

_EVENTS_PER_STEP = 1000
_LOG_SIGNATURE_BYTES = 64


class Tail(NamedTuple):
    start: int  # the size before
    size: int
    note: str  # the checkpoint as the source gave it, cosignatures included


def append_tail(
    database: Database,
    source: Source,
    trust: NoteKey | None,
    progress: Progress = lambda *_: None,
    demand: Demand | None = None,
) -> Tail:
    """Bring `database`, which may be empty, up to the source's checkpoint, or change nothing.

    Raises `Forked` for a rewritten history, `Behind` for a shorter log, `CheckFailed` for anything
    else that is wrong, and `Unavailable` for what is missing. Projections are left to catch up.
    """
    note = fetch_checkpoint(source, trust, demand)
    with tuned_if_empty(database), database.writing(Lock.LOG, patient=True) as connection:
        if (revision := migrations.stored_revision(connection)) is None:
            migrations.upgrade(connection)
        else:
            migrations.require_current(revision)
        tail, has_erased = copy_tail(connection, source, note, trust, progress, demand)
    if has_erased:
        database.scrub([tables.blobs])
    return tail


def copy_tail(
    connection: sa.Connection,
    source: Source,
    note: str,
    trust: NoteKey | None,
    progress: Progress,
    demand: Demand | None = None,
) -> tuple[Tail, bool]:
    """As `append_tail`, up to `note`, in the caller's transaction. Also: were blobs erased?"""
    copy = _Copy(connection, source, progress)
    start = copy.view.size
    if copy.entries(note):
        note = copy.blobs(start, note, lambda: fetch_checkpoint(source, trust, demand))
        size = copy.view.size
        audit_log(copy.view, start, lambda done: progress("Verifying", done, size))
    if trust:
        require_pinned_root(copy.view.authority, trust)
    return Tail(start, copy.view.size, note), _follow_erasures(copy.view, start)


class _Copy:
    """Writes what the source gives, as yet unaudited. It only ties it to the source's tree."""

    def __init__(self, connection: sa.Connection, source: Source, progress: Progress) -> None:
        self.view = LogView(connection, LogCache())
        self._held = self.view
        self._source = source
        self._progress = progress

    def entries(self, note: str) -> bool:
        """Copy the entries up to this checkpoint. False if it is the one that is held."""
        offered, view = parse_unverified(note), self.view
        if offered.size == 0:
            raise CheckFailed("The source's log is empty: even its first event is missing.")
        if offered.size <= view.size:
            require_same(view, note)
            return False
        log = tiles.TiledLog(offered, self._source.read)
        if self._held.size:
            require_extension(self._held, note, log.fetch_nodes)
        frontier = view.frontier()
        for tile in tiles.level_between(tiles.ENTRIES, view.size, offered.size):
            entries = log.entries(tile.number)[frontier.size - tile.positions.start :]
            events = [_event(entry, index) for index, entry in enumerate(entries, frontier.size)]
            keyed = [(event, set(event.lookup_keys())) for event in events]
            write_entries(view.connection, frontier, keyed, entries)
            self._progress("Fetching entries", frontier.size, offered.size)
        insert_rows(view.connection, tables.checkpoints, [(offered.size, _log_only(note))])
        self.view = LogView(view.connection, LogCache(), offered.size)
        return True

    def blobs(self, start: int, note: str, ask_again: Callable[[], str]) -> str:
        """Copy the blobs of the events from `start` on. Returns the checkpoint then reached."""
        while start < self.view.size:
            end = min(start + _EVENTS_PER_STEP, self.view.size)
            events = self.view.at(end).events_between(start, end)
            named = [d for event in events for d in event.blobs() if d not in self.view.erased]
            if lacking := copy_blobs(self.view.connection, self._source, named):
                # They may have been erased since the checkpoint. Then a later one says so.
                if parse_unverified(later := ask_again()).size > self.view.size:
                    self.entries(note := later)
                for digest in lacking:
                    if digest not in self.view.erased:
                        raise Absent(
                            f"{self._source.name} lacks blob {digest}, and shows no event that "
                            "erased it."
                        )
            self._progress("Fetching blobs", end, self.view.size)
            start = end
        return note


def _event(entry: bytes, index: int) -> AnyEvent:
    try:
        event = read_entry(entry)
    except CheckFailed as error:
        raise CheckFailed(f"Entry {index} is wrong. {error.message}") from None
    if event.index != index:
        raise CheckFailed(f"Entry {index} holds event {event.index}.")
    return event


def _log_only(note: str) -> str:
    """The note without cosignatures, which have no place in the append-only tables."""
    text, lines = split_note(note)
    origin = text.partition("\n")[0]
    own = [
        str(line)
        for line in map(SignatureLine.parse, lines)
        if line.name == origin and len(line.signature) == _LOG_SIGNATURE_BYTES
    ]
    return f"{text}\n{''.join(own or lines)}"


def _follow_erasures(view: LogView, start: int) -> bool:
    erased = [digest for digest, index in view.erased.items() if index >= start]
    for group in in_groups(erased):
        blobs.delete(view.connection, group)
    return bool(erased)


@contextmanager
def tuned_if_empty(database: Database) -> Iterator[None]:
    """A write-ahead log would hold every page a second time, and be searched for each read.

    A rollback journal is as safe, and holds only the pages that were there before.
    """
    with database.reading() as connection:
        is_empty = database.is_sqlite and migrations.stored_revision(connection) is None
    if not is_empty:
        yield
        return
    database.close()  # so that the connection below is the only one, and is used again
    try:
        with database.reading() as connection:
            driver = driver_of(connection)
            driver.rollback()  # the journal cannot change inside a transaction
            driver.execute("PRAGMA journal_mode = DELETE").fetchall()
            enlarge_cache(connection, 128)
        yield
    finally:
        database.close()  # a new connection has the usual settings
