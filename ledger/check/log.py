"""Replays the stored log from its entries, and holds every other log table against the result."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from keys.notes import NoteKey
from ledger.commands.erasure import require_erasable
from ledger.db.packed_entries import unpack_entry
from ledger.db.query import Query, among
from ledger.encoding.packing import unpack_gradually
from ledger.errors import CheckFailed, LedgerError, Problem, Unavailable
from ledger.events import AnyEvent, Event
from ledger.events.admission import audit
from ledger.events.base import idempotency_key
from ledger.events.entries import read_entry, signed_payload, verify_entry
from ledger.events.erasure import BlobsErased
from ledger.events.ingestion import ManifestRecorded
from ledger.events.ledger_keys import LogKeyChanged
from ledger.events.manifest_check import verify_record
from ledger.log import blobs, tables
from ledger.log.staged import StagedView
from ledger.log.view import LogView
from ledger.tlog import merkle
from ledger.tlog.checkpoint import open_checkpoint

EVENTS_PER_STEP = 1000

_FIRST: sa.BindParameter[int] = sa.bindparam("first")
_LAST: sa.BindParameter[int] = sa.bindparam("last")
_ROWS = Query(sa.select(tables.events).where(tables.events.c.idx.between(_FIRST, _LAST)))
_KEY_ROWS = Query(
    sa.select(tables.event_keys).where(
        among(tables.event_keys.c.key, "keys"), tables.event_keys.c.idx.between(_FIRST, _LAST)
    )
)


def audit_log(
    view: LogView, start: int = 0, progress: Callable[[int], None] = lambda _: None
) -> int:
    """Audit the events from `start` on, and return how many lookup keys they have.

    Raises `CheckFailed`, naming the place, at the first fault: nothing after one has a meaning.
    """
    key_rows = 0
    for first in range(start, view.size, EVENTS_PER_STEP):
        history = audit_step(view, first)
        key_rows += history.key_rows
        progress(history.size)
    require_last_checkpoint(view)
    return key_rows


def require_last_checkpoint(view: LogView) -> None:
    if view.size == 0:
        raise CheckFailed("The log is empty: even its first event is missing.")
    last = view.connection.scalar(sa.select(sa.func.max(tables.checkpoints.c.size)))
    if last != view.size:
        detail = f"The log has {view.size} events, but its last checkpoint {last}."
        raise _fault(f"checkpoint {view.size}", detail)


def audit_step(view: LogView, start: int) -> StagedView:
    """Returns the log up to the step's end, with the step's events and manifests in memory.

    Earlier history is read through the stored indexes, which the steps before must check.
    """
    history = StagedView(view.connection, view.log_cache, start)
    entries, events = _read(history, min(start + EVENTS_PER_STEP, view.size))
    once = [idempotency_key(e.body, e.actor, e.statement) for e in events]
    keys = list(map(Event.lookup_keys, events, once))
    history.prefetch_heads(k for own in keys for k in own if not k.startswith("blob:"))
    content = _blobs(history, events)
    time = history.event(start - 1).time if start else ""
    for entry, event, own, key in zip(entries, events, keys, once, strict=True):
        try:
            # An altered entry breaks other rules too, but its signature is the real cause.
            brings_key = event.index == 0 or isinstance(event.body, LogKeyChanged)
            if not brings_key:
                verify_entry(entry, event, history.authority.log_periods[-1].key)
            if event.time < time:
                raise CheckFailed("Its time is before that of the event before it.")
            time = event.time
            _audit(event, key, content, history)
            history.add(event, own)
            if brings_key:
                verify_entry(entry, event, history.authority.log_periods[-1].key)
        except LedgerError as error:
            raise _placed(f"event {event.index}", error) from None
    _check_keys(history)
    _check_tree(entries, history)
    return history


def _read(history: LogView, end: int) -> tuple[list[bytes], list[AnyEvent]]:
    found = _ROWS.rows(history.connection, first=history.size, last=end - 1)
    rows, entries, events = {row[0]: row for row in found}, [], []
    for index in range(history.size, end):
        try:
            if (row := rows.get(index)) is None:
                raise CheckFailed("It is missing from the log.")
            entries.append(entry := unpack_entry(row[-1]))
            events.append(event := _event_in(entry, index, history))
            if row[:-1] != (event.index, event.time, event.body.TYPE, event.actor):
                raise CheckFailed("Its entry and the columns of its row in `events` differ.")
        except LedgerError as error:
            raise _placed(f"event {index}", error) from None
    return entries, events


def _event_in(entry: bytes, index: int, history: LogView) -> AnyEvent:
    try:
        return read_entry(entry)
    except Unavailable:
        # A newer release's event is signed by the log key. A damaged one is not.
        if index == 0:
            raise CheckFailed("It does not create a ledger.") from None
        signed_payload(entry, history.at(index).authority.log_key.public)
        raise


def _blobs(history: LogView, events: Sequence[AnyEvent]) -> dict[str, bytes]:
    """Verify every blob that the events name. Returns those that the audit goes on to read."""
    small: list[str] = []
    others: list[str] = []
    for event in events:
        for digest in event.blobs():
            if digest not in history.erased:
                (small if _is_small(event, digest) else others).append(digest)
            elif history.erased[digest] <= event.index:
                detail = f"It names blob {digest} after that was erased."
                raise _fault(f"event {event.index}", detail)
    content = history.blobs(small)
    for digest in dict.fromkeys(others):
        if blobs.part_of(history.connection, digest, 0) is None:
            raise CheckFailed(f"Blob {digest} is missing, and no event erased it.")
        for _ in unpack_gradually(digest, history.blob_parts(digest)):
            pass
    return content


def _audit(event: AnyEvent, once: str | None, content: dict[str, bytes], history: LogView) -> None:
    audit(event, content.get(event.statement or ""), history, once)
    if (
        isinstance(body := event.body, ManifestRecorded)
        and (blob := body.record.content) in content
    ):
        history.manifests[blob] = verify_record(body.record, content[blob])
    elif isinstance(body, BlobsErased):
        for digest in body.erased:
            require_erasable(history, digest)


def _check_keys(history: StagedView) -> None:
    expected = {(key, event.index) for event, keys in history.added for key in keys}
    keys, first, last = sorted(key for key, _ in expected), history.start, history.size - 1
    stored = set(_KEY_ROWS.rows(history.connection, keys=keys, first=first, last=last))
    for key, index in sorted(expected ^ stored, key=str)[:1]:
        state = "lacks" if (key, index) in expected else "wrongly has"
        raise _fault(f"event {index}", f"The index `event_keys` {state} its row {key}.")


def _check_tree(entries: Sequence[bytes], history: StagedView) -> None:
    frontier, table = history.at(history.start).frontier(), tables.checkpoints
    in_step = table.c.size.between(history.start + 1, history.size)
    notes: dict[int, object] = dict(
        history.connection.execute(sa.select(table).where(in_step)).all()
    )
    nodes = {}
    for entry in entries:
        for level, position, value in frontier.append(merkle.leaf_hash(entry)):
            nodes[level, position] = value
        if frontier.size in notes:
            try:
                key = history.authority.log_key_at(frontier.size - 1)
                _check_checkpoint(notes[frontier.size], key, frontier)
            except LedgerError as error:
                raise _placed(f"checkpoint {frontier.size}", error) from None
    stored = history.fetch_nodes(list(nodes))
    for (level, position), value in nodes.items():
        if stored.get((level, position)) != value:
            raise _fault(
                f"Merkle node {tables.node_id(level, position)} (level {level}, "
                f"position {position})",
                "It is missing, or is not the hash of the entries below it.",
            )


def _check_checkpoint(note: object, key: NoteKey, frontier: merkle.Frontier) -> None:
    if not isinstance(note, str):
        raise CheckFailed("It is not text.")
    signed = open_checkpoint(note, key)
    if (signed.size, signed.root) != (frontier.size, frontier.root()):
        raise CheckFailed("It signs another tree than the one that the entries make.")


def _is_small(event: AnyEvent, digest: str) -> bool:
    body = event.body
    if isinstance(body, ManifestRecorded):
        return digest == body.record.content
    return digest == event.statement or digest in body.texts()


def _placed(place: str, error: LedgerError) -> LedgerError:
    """What only prevents checking is no fault of any place."""
    return error if isinstance(error, Unavailable) else _fault(place, error.message)


def _fault(place: str, detail: str) -> CheckFailed:
    return CheckFailed("The ledger does not check out.", problems=[Problem(place, detail)])
