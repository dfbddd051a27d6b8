"""The events of one commit: staged in memory, then written with their checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from keys.ed25519 import Signer
from ledger.db.inserting import insert_rows
from ledger.db.packed_entries import pack_entry
from ledger.db.query import Query, among
from ledger.encoding.packing import Packed
from ledger.encoding.times import format_instant
from ledger.errors import CheckFailed
from ledger.events import AnyEvent, Body, Event
from ledger.events.admission import admit, links_of
from ledger.events.entries import encode_payload, seal_entry
from ledger.events.erasure import BlobsErased
from ledger.events.receipts import Receipt
from ledger.log import blobs, tables
from ledger.log.cache import LogCache
from ledger.log.clock import ClockGuard
from ledger.log.staged import StagedView
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint, open_checkpoint

_ACTIVITY = Query(
    sa.select(tables.events.c.actor, sa.func.count())
    .where(
        among(tables.events.c.actor, "actors"), tables.events.c.idx >= tables.first_after("since")
    )
    .group_by(tables.events.c.actor)
)


@dataclass(frozen=True)
class Commit:
    """What one transaction appended, with all that its receipts need."""

    start: int
    entries: Sequence[bytes]
    nodes: dict[merkle.Node, bytes]  # the old frontier, and every new node
    frontier: merkle.Frontier
    signed: Checkpoint
    checkpoint: str  # the note of `signed`
    time: str

    def receipt(self, index: int) -> Receipt:
        proof = merkle.inclusion_proof(index, self.frontier.size, lambda _: self.nodes)
        return Receipt(index, self.entries[index - self.start], self.checkpoint, tuple(proof))


class Lookups(NamedTuple):
    """What a command expects to read. It is only a hint, which lets commands share queries."""

    heads: Sequence[str] = ()
    streams: Sequence[str] = ()
    actors: Sequence[str] = ()


NO_LOOKUPS = Lookups()


class Batch(StagedView):
    """Commands read and append through this, under the log's lock."""

    def __init__(
        self,
        connection: sa.Connection,
        log_cache: LogCache,
        now: datetime,
        own_last: Commit | None = None,
        clock_guard: ClockGuard | None = None,
    ) -> None:
        super().__init__(connection, log_cache, tip=log_cache.read_tip(connection)[0])
        self.now = now
        self._clock_guard = clock_guard
        self.erased = dict(self.erased)  # the cache's own must not see what may be rolled back
        # If nobody has appended since this process's last commit, that saves several reads.
        is_next = (
            own_last is not None
            and own_last.frontier.size == self.start
            and self.checkpoint()[1] == own_last.checkpoint
        )
        self._previous = own_last if is_next else None
        self._staged: list[tuple[bytes, Sequence[Packed]]] = []  # each event's payload and blobs
        self._expected_actors: list[str] = []
        self._activity: dict[str, dict[str, int]] = {}

    def prefetch(self, lookups: Sequence[Lookups]) -> None:
        self.prefetch_streams(name for one in lookups for name in one.streams)
        self.prefetch_heads(key for one in lookups for key in one.heads)
        self._expected_actors = [actor for one in lookups for actor in one.actors]

    def stored_by(self, actors: Sequence[str], since: str) -> int:
        """How many events these keys added after the time `since`, before this batch."""
        counts = self._activity.setdefault(since, {})
        if any(actor not in counts for actor in actors):
            wanted = list({*actors, *self._expected_actors} - counts.keys())
            counts.update(dict.fromkeys(wanted, 0))
            counts.update(_ACTIVITY.rows(self.connection, actors=wanted, since=since))
        return sum(counts[actor] for actor in actors)

    @cached_property
    def time(self) -> str:
        """Of this batch's events. It never runs backwards, even if the clock does."""
        last = self._previous or (self.event(self.start - 1) if self.start else None)
        if last and self._clock_guard:
            self._clock_guard.require_plausible(self.now, last.time)
        return max(format_instant(self.now), last.time if last else "")

    def real_times(self, stamps: list[tuple[int, str]]) -> list[str]:
        """When events were written, given their indices and the times that the log gave them."""
        if self._clock_guard:
            return self._clock_guard.real_times(stamps, self.now)
        return [stamp for _, stamp in stamps]

    def append(
        self,
        body: Body,
        actor: str,
        *,
        statement: str | None = None,
        signature: str | None = None,
        blobs: Sequence[Packed] = (),
        once: str | None = None,
    ) -> AnyEvent:
        """Stage an event, or raise if it may not follow. `blobs` are all those that it names."""
        event = Event(self.size, self.time, actor, body, links_of(body, self), statement, signature)
        admit(event, self)
        named = set(event.blobs())
        if named != {blob.digest for blob in blobs}:
            raise ValueError(f"A {body.TYPE} event must come with exactly the blobs it names.")
        for digest in named:
            self.require_not_erased(digest)
        self._staged.append((encode_payload(event), blobs))
        self.add(event, event.lookup_keys(once))
        if isinstance(body, BlobsErased):
            self.erased.update(dict.fromkeys(body.erased, event.index))
        return event

    def truncate(self, size: int) -> None:
        if size < self.size:
            super().truncate(size)
            del self._staged[size - self.start :]
            self.erased = {digest: at for digest, at in self.erased.items() if at < size}

    def write(self, signer: Signer) -> Commit:
        frontier = self._trusted_frontier()
        if self._clock_guard:
            self._clock_guard.note_write(self.start, self.now, self.time)
        nodes = dict(zip(merkle.frontier_nodes(frontier.size), frontier.hashes, strict=True))
        entries = [seal_entry(payload, signer) for payload, _ in self._staged]
        nodes |= write_entries(self.connection, frontier, self.added, entries)
        blobs.store(self.connection, [blob for _, packed in self._staged for blob in packed])
        if erased := [digest for digest, at in self.erased.items() if at >= self.start]:
            blobs.delete(self.connection, erased)
        signed = Checkpoint(self.authority.origin, frontier.size, frontier.root())
        note = signed.sign(signer)
        insert_rows(self.connection, tables.checkpoints, [(frontier.size, note)])
        return Commit(self.start, entries, nodes, frontier, signed, note, self.time)

    def _trusted_frontier(self) -> merkle.Frontier:
        """Signing on top of altered nodes would fork the log, so they must fit its checkpoint."""
        if self.start == 0:
            return merkle.Frontier()
        if self._previous:
            return self._previous.frontier.copy()
        _, note = self.checkpoint(self.start)
        signed = open_checkpoint(note, self.authority.log_key_at(self.start - 1))
        frontier = self.at(self.start).frontier()
        if (signed.size, signed.root) != (frontier.size, frontier.root()):
            raise CheckFailed(
                "The stored tree does not match its last checkpoint, so nothing is appended. "
                "Run `kledger check`."
            )
        return frontier

    def _packed(self, digests: set[str]) -> dict[str, Packed]:
        found = super()._packed(digests)
        staged = (blob for _, packed in self._staged for blob in packed)
        return found | {blob.digest: blob for blob in staged if blob.digest in digests}


def write_entries(
    connection: sa.Connection,
    frontier: merkle.Frontier,
    events: Sequence[tuple[AnyEvent, Iterable[str]]],
    entries: Sequence[bytes],
) -> dict[merkle.Node, bytes]:
    """Insert entries with their lookup keys and nodes. Grows `frontier`; returns the new nodes."""
    rows, keys, nodes = [], [], {}
    for (event, lookup_keys), entry in zip(events, entries, strict=True):
        rows.append((event.index, event.time, event.body.TYPE, event.actor, pack_entry(entry)))
        keys += [(key, event.index) for key in lookup_keys]
        for level, position, value in frontier.append(merkle.leaf_hash(entry)):
            nodes[level, position] = value
    insert_rows(connection, tables.events, rows)
    insert_rows(connection, tables.event_keys, sorted(keys))
    insert_rows(connection, tables.nodes, [(tables.node_id(*n), h) for n, h in nodes.items()])
    return nodes
