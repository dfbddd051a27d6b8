"""A cache that the views of one log share, and the query that tells when it is stale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from ledger.db.query import Query
from ledger.events import AnyEvent, streams
from ledger.events.authority import Authority
from ledger.events.erasure import BlobsErased
from ledger.events.ingestion import IngestionAccepted
from ledger.log.tables import checkpoints, event_keys, events

_LATEST_CHECKPOINT = sa.select(checkpoints).order_by(checkpoints.c.size.desc()).limit(1)
LATEST_NOTE = _LATEST_CHECKPOINT.with_only_columns(checkpoints.c.note)
# As a range, since for an equality PostgreSQL's prepared plan walks back through every event.
_LAST_ERASURE = (
    sa.select(events.c.idx)
    .where(events.c.type >= BlobsErased.TYPE, events.c.type <= BlobsErased.TYPE)
    .order_by(events.c.type.desc(), events.c.idx.desc())
    .limit(1)
)


class Tip(NamedTuple):
    """How far a log has got, in the respects that make the cache stale."""

    size: int
    authority: int | None  # index of the last change of authority
    erasure: int | None  # index of the last erasure
    checkpoint: tuple[int, str] | None  # size and note of the latest


def tip_query(*beside: sa.ColumnElement[Any]) -> Query:
    """For `LogCache.read_tip`. Further columns ride along, which saves them a round trip."""
    parts: list[sa.Select[Any]] = [
        sa.select(sa.func.max(events.c.idx)),
        sa.select(sa.func.max(event_keys.c.idx)).where(event_keys.c.key == streams.AUTHORITY),
        _LAST_ERASURE,
        _LATEST_CHECKPOINT.with_only_columns(checkpoints.c.size),
        LATEST_NOTE,
        sa.select(checkpoints.c.note).where(checkpoints.c.size == sa.bindparam("seen")),
    ]
    return Query(sa.select(*(part.scalar_subquery() for part in parts), *beside))


_TIP = tip_query()


class LogCache:
    """Committed history never changes, unless the database is swapped for another."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._seen: tuple[int, str] | None = None  # the checkpoint of the last tip
        self.authority: tuple[Sequence[AnyEvent], Authority] = (), Authority()
        self.erased: tuple[int | None, dict[str, int]] | None = None  # with `Tip.erasure`
        self.ingestions: dict[int, AnyEvent] = {}  # each is named by very many events
        self.inventory: tuple[IngestionAccepted | None, bytes] = None, b""
        self.display_cache: tuple[object, dict[object, Any]] = None, {}
        self.prefix_cache: tuple[object, dict[str, Any]] = None, {}

    def read_tip(self, connection: sa.Connection, query: Query = _TIP) -> tuple[Tip, list[Any]]:
        """With the query's further columns. Forgets all if this is not the log seen before."""
        seen_size, seen_note = self._seen or (0, None)
        (row,) = query.rows(connection, seen=seen_size)
        last, authority, erasure, signed_size, note, note_at_seen, *beside = row
        if note_at_seen != seen_note:
            self._forget()
        self._seen = checkpoint = None if note is None else (signed_size, note)
        return Tip(0 if last is None else last + 1, authority, erasure, checkpoint), beside
