"""Restoring a ledger from a backup, a mirror or both, in one transaction that is audited."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from keys.errors import KeyMaterialError
from keys.files import load_public
from keys.notes import NoteKey
from ledger.backups.format import Checkpoints, Entries, Frame
from ledger.check import Progress
from ledger.check.log import audit_log
from ledger.check.storage import stray_rows
from ledger.db import engines, migrations
from ledger.db.database import Lock
from ledger.db.inserting import insert_rows
from ledger.errors import CheckFailed, Conflict, Problem, Refused, Unavailable
from ledger.events.authority import Authority, require_pinned_root
from ledger.events.entries import read_entry
from ledger.log import blobs, tables
from ledger.log.batch import write_entries
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.mirror.checkpoints import fetch_checkpoint
from ledger.mirror.forks import Behind
from ledger.mirror.sources import Source
from ledger.mirror.tail import copy_tail
from ledger.projections import projector
from ledger.runtime.home import Home
from ledger.runtime.ledger import Ledger
from ledger.tlog import merkle


class Restored(NamedTuple):
    size: int
    from_mirror: int  # how many of the events
    root_key: NoteKey
    pinned: bool  # it was held to a root key from outside the backup
    unable_to_sign: Unavailable | None


def restore(
    ledger: Ledger,
    backup: Iterable[Frame] | None,
    mirror: Source | None = None,
    trust: NoteKey | None = None,
    progress: Progress = lambda *_: None,
) -> Restored:
    """A backup takes an empty database. A mirror adds what the database then lacks."""
    home = ledger.home
    trust = trust or home.trusted_root()
    home.create_folders(ledger.database.path)
    if ledger.database.path:
        engines.clear_remains(ledger.database.path)
    with ledger.database.writing(Lock.LOG, patient=True) as connection:
        if (revision := migrations.stored_revision(connection)) is None:
            migrations.upgrade(connection)
        else:
            migrations.require_current(revision)
        was_empty = LogView(connection, LogCache()).size == 0
        if backup is not None:
            if not was_empty:
                raise Conflict(
                    f"{ledger.database} holds a ledger already, and was left as it is. Restore "
                    "into an empty database.",
                    code="ledger-exists",
                )
            _load(connection, backup, progress)
            _audit(LogView(connection, LogCache()), progress)
        before = LogView(connection, LogCache()).size
        if mirror:
            with suppress(Behind):  # it holds a prefix, and so has nothing to add
                copy_tail(
                    connection, mirror, fetch_checkpoint(mirror, trust, None), trust, progress
                )
        view = LogView(connection, LogCache())
        authority = view.authority
        if trust := trust or _root_in(home, authority):
            require_pinned_root(authority, trust)
        if was_empty:
            projector.reset(connection)
    if trust and not home.pinned_root.exists():
        home.pinned_root.write_text(trust.vkey + "\n")
    projector.catch_up(ledger.log, lambda done, total: progress("Projecting", done, total))
    return Restored(
        view.size, view.size - before, authority.root_key, trust is not None, _obstacle(ledger)
    )


def abandon(ledger: Ledger, size: int) -> tuple[int, Path]:
    """Give up the signed history of that size. Returns the log's size, and its old checkpoint."""
    ledger.detect_rollback()
    with ledger.database.writing(Lock.LOG) as connection:
        view, guard = LogView(connection, LogCache()), ledger.guard
        saved = guard.load()
        if saved and guard.lacks(saved, view):
            if saved.checkpoint.size != size:
                signed = saved.checkpoint.size
                raise Refused(f"The log key has signed for {signed} events, not {size}.")
            return view.size, guard.abandon(view)
        if not (ahead := guard.witnesses_ahead(view)):
            raise Conflict("The database lacks nothing that the log key is known to have signed.")
        if max(ahead.values()) != size:
            raise Refused(f"A witness holds {max(ahead.values())} events, not {size}.")
        files = [guard.report_ahead(key, held, abandoned=True) for key, held in ahead.items()]
        return view.size, files[0]


def _load(connection: sa.Connection, backup: Iterable[Frame], progress: Progress) -> None:
    frontier = merkle.Frontier()
    for record in backup:
        if isinstance(record, Entries):
            events = [read_entry(entry) for entry in record.entries]
            for index, event in enumerate(events, frontier.size):
                if event.index != index:
                    raise CheckFailed(f"Entry {index} of the backup holds event {event.index}.")
            keyed = [(event, set(event.lookup_keys())) for event in events]
            write_entries(connection, frontier, keyed, record.entries)
            progress("Loading", frontier.size, 0)
        elif isinstance(record, Checkpoints):
            insert_rows(connection, tables.checkpoints, record.notes, skip_existing=True)
        else:
            blobs.store_parts(connection, record.parts)
    if connection.dialect.name == "postgresql":
        # Autovacuum cannot see these rows yet, and the audit's queries need statistics.
        connection.exec_driver_sql(f"ANALYZE {', '.join(tables.metadata.tables)}")


def _audit(view: LogView, progress: Progress) -> None:
    try:
        key_rows = audit_log(view, 0, lambda done: progress("Verifying", done, view.size))
        problems = stray_rows(view, key_rows)
    except CheckFailed as failure:
        problems = list(failure.problems) or [Problem("", failure.message)]
    if problems:
        raise CheckFailed("The backup does not check out. Nothing was restored.", problems=problems)


def _root_in(home: Home, authority: Authority) -> NoteKey | None:
    """For a home that has its keys, but no pinned root."""
    if not home.root_key.exists():
        return None
    try:
        return NoteKey(authority.origin, load_public(home.root_key))
    except KeyMaterialError as error:
        raise Refused(str(error), code="bad-key") from None


def _obstacle(ledger: Ledger) -> Unavailable | None:
    try:
        ledger.require_latest()
        ledger.require_log_key()
        ledger.log.run(lambda _: None)  # brings the saved checkpoint up to date
    except Unavailable as error:
        return error
    return None
