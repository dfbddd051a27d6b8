"""A run's attestations and reports."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from ledger.pure import streams
from ledger.pure.events import AnyEvent
from ledger.pure.events.notes import Attested, Note, note_status
from ledger.pure.statements import parse_statement
from ledger.stored.log.view import LogView
from ledger.stored.projections.notes import REPORT, note_type
from ledger.stored.projections.tables import note_counts, notes
from ledger.stored.queries.keys import signers
from ledger.stored.queries.paging import Json, cut, number_in
from ledger.stored.query import Query

NOTES_IN_STATE = 50

_COUNTS = Query(
    sa.select(note_counts.c.type, note_counts.c.standing).where(
        note_counts.c.digest == sa.bindparam("digest")
    )
)


def notes_in_state(view: LogView, digest: str, *, past: bool = False) -> Json:
    """The latest notes that stand, oldest first, and how many of each type stand in all."""
    if past:
        every = [e for e in view.stream(streams.notes(digest)) if isinstance(e.body, Note)]
        view.prefetch_streams(streams.note(event.index) for event in every)
        standing = [event for event in every if note_status(event, view) == "standing"]
        counts = dict(Counter(note_type(e.body) for e in standing if isinstance(e.body, Note)))
        latest = standing[-NOTES_IN_STATE:]
    else:
        counts = dict(_COUNTS.rows(view.connection, digest=digest))
        latest = _latest_standing(view, digest) if counts else []
    shown = describe_notes(view, latest)
    return {
        "attestations": [note for note in shown if note["type"] != REPORT],
        "reports": [note for note in shown if note["type"] == REPORT],
        "noteCounts": counts,
    }


def list_notes(view: LogView, digest: str, cursor: str | None, limit: int) -> Json:
    """Newest first, whatever became of them."""
    query = _newest(digest).limit(limit + 1)
    if cursor:
        query = query.where(notes.c.idx < number_in(cursor))
    indices, following = cut(view.connection.execute(query).scalars().all(), limit, int)
    return {"items": describe_notes(view, view.events(indices)), "next": following}


def describe_notes(view: LogView, events: Sequence[AnyEvent]) -> list[Json]:
    """The words of a hidden note are left out. Its statement can still be fetched and checked."""
    if not events:
        return []
    view.prefetch_streams(streams.note(event.index) for event in events)
    statements = view.blobs(event.statement for event in events if event.statement)
    authors = signers(view, (event.actor for event in events))
    described = []
    for event in events:
        if isinstance(body := event.body, Note):
            status, payload = note_status(event, view), statements.get(event.statement or "")
            words = parse_statement(payload).words if payload and status != "hidden" else {}
            described.append(
                {
                    "index": event.index,
                    "time": event.time,
                    "type": note_type(body),
                    "status": status,
                    "erased": payload is None,
                    "actor": event.actor,
                    "signer": authors[event.actor],
                    "statement": event.statement,
                    "observedNs": body.observed_ns if isinstance(body, Attested) else None,
                    **{name: words.get(name) for name in ("note", "environment", "evidenceUrl")},
                }
            )
    return described


def _latest_standing(view: LogView, digest: str) -> list[AnyEvent]:
    query = _newest(digest).where(notes.c.status == "standing").limit(NOTES_IN_STATE)
    return view.events(view.connection.scalars(query).all()[::-1])


def _newest(digest: str) -> sa.Select[int]:
    return sa.select(notes.c.idx).where(notes.c.digest == digest).order_by(notes.c.idx.desc())
