"""Which projected rows some new events make stale."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields

import sqlalchemy as sa

from ledger.db.database import in_groups
from ledger.events import AnyEvent, streams
from ledger.events.erasure import BlobsErased
from ledger.events.ingestion import RUN_KIND, ManifestRecorded
from ledger.events.notes import Note
from ledger.events.problems import ProblemEvent
from ledger.events.quiet_keys import KeyRevokedQuietly, KeyRotatedQuietly
from ledger.events.requests import QuietCancellation, QuietRequest
from ledger.events.roles import KeyRevoked
from ledger.events.submissions import SubmissionRecorded
from ledger.log.tables import events
from ledger.log.view import LogView

SERVING_KIND = "ServingRun"

_MANIFEST = streams.manifest("")


@dataclass
class Changes:
    manifests: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)  # those of `manifests` that are kernel runs
    serving_runs: set[str] = field(default_factory=set)
    notes: set[int] = field(default_factory=set)
    eventful: set[str] = field(default_factory=set)  # of `runs`, those with more than one record
    problems: set[str] = field(default_factory=set)
    requests: set[tuple[str, int]] = field(default_factory=set)  # quiet ones, each with its run
    has_erasure: bool = False

    def include(self, found: Iterable[AnyEvent]) -> None:
        for event in found:
            if isinstance(event.body, Note):
                self.notes.add(event.index)
            elif isinstance(body := event.body, ProblemEvent):
                self.problems.add(body.problem)
                self.manifests.add(body.problem)  # runs depend on it as on a manifest
            elif isinstance(body, QuietRequest | QuietCancellation):
                id = event.index if isinstance(body, QuietRequest) else body.rerun
                self.requests.add((body.run, id))
                self.runs.add(body.run)
            for name in event.streams:
                if name.startswith(_MANIFEST):
                    self._include_manifest(name.removeprefix(_MANIFEST), event)
                elif name.startswith("note:"):
                    self.notes.add(int(name.removeprefix("note:")))

    def include_older(self, view: LogView, indices: Sequence[int]) -> None:
        """Events that a theft or an erasure has changed."""
        self.include(found := view.events(indices))
        records = [e.body.record for e in found if isinstance(e.body, ManifestRecorded)]
        # A new submission's parts concern no other run, so only here are they named.
        self.manifests.update(record.digest for record in records)
        runs = {record.digest for record in records if record.kind == RUN_KIND}
        view.prefetch_heads(map(streams.manifest, runs))
        own = {event.index for event in found}
        self.eventful.update(run for run in runs if view.head(streams.manifest(run)) not in own)

    def parts(self, size: int) -> Iterator["Changes"]:
        """In pieces, of which the last has the flags. `runs` must hold the dependents already."""
        for each in fields(self):
            if each.name != "manifests" and isinstance(stale := getattr(self, each.name), set):
                for group in in_groups(sorted(stale), size):
                    part = Changes()
                    getattr(part, each.name).update(group)
                    yield part
        yield Changes(has_erasure=self.has_erasure)

    def _include_manifest(self, digest: str, event: AnyEvent) -> None:
        body = event.body
        self.manifests.add(digest)
        # Nothing but its records can happen to a manifest that is not a kernel run.
        kind = body.record.kind if isinstance(body, ManifestRecorded) else RUN_KIND
        if kind == RUN_KIND:
            self.runs.add(digest)
            is_first = event.streams[_MANIFEST + digest] is None
            if not is_first or isinstance(body, SubmissionRecorded):
                self.eventful.add(digest)
        elif kind == SERVING_KIND:
            self.serving_runs.add(digest)


def changes_since(view: LogView, start: int) -> Changes:
    """The new events' own subjects, and those of older events that they void, restore or erase."""
    changes = Changes()
    new = view.events_between(start, view.size)
    changes.include(new)
    older: set[int] = set()
    stolen: set[str] = set()
    for event in new:
        if isinstance(event.body, BlobsErased):
            changes.has_erasure = True
            for digest in event.body.erased:
                older.update(view.indices(streams.mentions(digest)))
        elif isinstance(event.body, KeyRevokedQuietly) and event.body.since is not None:
            stolen.add(event.actor)
    if any(isinstance(e.body, KeyRevoked) and e.body.since is not None for e in new):
        stolen |= _keys_changed(view, start)
    for key in stolen:
        query = sa.select(events.c.idx).where(events.c.actor == key, events.c.idx < start)
        older.update(view.connection.scalars(query))
    for group in in_groups(sorted(older)):
        changes.include_older(view.at(view.size), group)
    return changes


def _keys_changed(view: LogView, start: int) -> set[str]:
    """Those whose state differs since `start`, and their quiet successors, which fall with them."""
    before, after = view.at(start).authority.key_states, view.authority.key_states
    keys = [key for key in before.keys() | after.keys() if before.get(key) != after.get(key)]
    for key in keys:
        bodies = (event.body for event in view.stream(streams.key(key)))
        keys += [b.successor.fingerprint for b in bodies if isinstance(b, KeyRotatedQuietly)]
    return set(keys)


def first_reaching_back(view: LogView, start: int, end: int) -> int | None:
    """The first erasure or theft in this range. Either can make any number of older rows stale."""
    query = sa.select(events.c.idx).where(
        events.c.type.in_([BlobsErased.TYPE, KeyRevoked.TYPE]), events.c.idx.between(start, end - 1)
    )
    for index in view.connection.scalars(query.order_by(events.c.idx)).all():
        body = view.event(index).body
        if not isinstance(body, KeyRevoked) or body.since is not None:
            return int(index)
    return None
