"""The reruns that are not over, as the log has them now.

A projection only says where to look. Whatever it has not reached is looked for in the log, and
each state is folded from the log.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice

import sqlalchemy as sa

from ledger.db.database import in_groups
from ledger.encoding.times import format_instant, parse_instant
from ledger.events import AnyEvent, Body, streams
from ledger.events.claims import claim_of
from ledger.events.requests import REQUEST_TYPES, Request, RunRequests, of_request, run_of
from ledger.events.reruns import OPEN, Rerun, RerunLeased, RerunTaken, reruns_of
from ledger.events.submissions import with_parts
from ledger.log.clock import ClockGuard
from ledger.log.staged import StagedView
from ledger.log.tables import events, first_after
from ledger.log.view import LogView
from ledger.projections import tables
from ledger.projections.projector import projected_size
from ledger.runners.messages import Job
from ledger.runs.run import read_run
from ledger.runtime.home import Home
from ledger.settings import Settings

BUDGET_PERIOD = timedelta(days=1)

_LEASE_TYPES = (RerunLeased, RerunTaken)


def open_requests(
    view: LogView, most_quiet: int | None = None
) -> list[tuple[RunRequests, list[Request]]]:
    """Each run's open requests, oldest first. Of its quiet ones, only the first `most_quiet`."""
    projected, table = projected_size(view.connection) or 0, tables.requests
    ids = defaultdict(set)
    for event in _events_from(view, REQUEST_TYPES, projected):
        ids[run_of(event)].add(event.index)
    if projected:
        query = sa.select(table.c.digest, table.c.id).where(table.c.state.in_(OPEN))
        for run, id in view.connection.execute(query.where(table.c.id < view.size)):
            ids[run].add(id)
    view.prefetch_streams(map(streams.manifest, ids))
    found = []
    for run, candidates in ids.items():
        requests = RunRequests(view, view.stream(streams.manifest(run)))
        own, quiet = candidates & requests.reruns.keys(), candidates - requests.reruns.keys()
        waiting = [*_open(view, requests, own), *islice(_open(view, requests, quiet), most_quiet)]
        if waiting:
            found.append((requests, sorted(waiting, key=lambda request: request.id)))
    return found


def leased_reruns(view: LogView) -> list[Rerun]:
    projected, table = projected_size(view.connection) or 0, tables.requests
    runs = {_lease(event).run for event in _events_from(view, _LEASE_TYPES, projected)}
    if projected:
        runs.update(view.connection.scalars(sa.select(table.c.digest).where(table.c.leased == 1)))
    return [rerun for rerun in _reruns(view, runs) if rerun.lease]


def job_of(view: LogView, runner: str) -> Job | None:
    """What this runner holds a lease on."""
    for rerun in leased_reruns(view):
        if rerun.lease and (lease := rerun.lease.body).runner == runner:
            run = read_run(view, rerun.run)
            if claim := claim_of(run.facts, with_parts(view, run.digest)):
                terms = rerun.id, lease.attempt, lease.nonce, lease.expires
                named = run.digest, run.facts.implementation, run.facts.workload
                return Job(*terms, *named, lease.kit, claim)
    return None


def recent_leases(view: LogView, now: datetime) -> list[AnyEvent]:
    """Those of the last 24 hours."""
    since = format_instant(now - BUDGET_PERIOD)
    start = view.connection.scalar(sa.select(first_after("since")), {"since": since})
    leases = _events_from(view, _LEASE_TYPES, view.size if start is None else start)
    return [lease for lease in leases if lease.time > since]


def device_seconds(view: LogView, settings: Settings, now: datetime) -> float:
    """How long the leases of the last 24 hours were held, by the ledger's own clock."""
    recent = {lease.index: _lease(lease).run for lease in recent_leases(view, now)}
    clock, since = ClockGuard(Home(settings).clock), format_instant(now - BUDGET_PERIOD)
    held = timedelta()
    for rerun in _reruns(view, set(recent.values())):
        for attempt in rerun.attempts:
            if attempt.lease.index in recent:
                ends = [(e.index, e.time) for e in (attempt.lease, attempt.ending) if e]
                start, end, *_ = *clock.real_times(ends, now), format_instant(now)
                if since < start < end:
                    held += parse_instant(end) - parse_instant(start)
    return held.total_seconds()


def _open(view: LogView, requests: RunRequests, ids: set[int]) -> Iterator[Request]:
    for group in in_groups(sorted(ids), 200):
        view.events(group)
        view.prefetch_streams(of_request(id) for id in group if id not in requests.reruns)
        yield from (request for request in map(requests.follow, group) if request.state in OPEN)


def _events_from(view: LogView, kinds: Iterable[type[Body]], start: int) -> list[AnyEvent]:
    names = [kind.TYPE for kind in kinds]
    in_range = events.c.idx.between(start, view.size - 1)
    query = sa.select(events.c.idx).where(events.c.type.in_(names), in_range)
    staged = [event for event, _ in view.added] if isinstance(view, StagedView) else []
    found = view.events(sorted(view.connection.scalars(query)))
    return found + [event for event in staged if event.body.TYPE in names]


def _lease(event: AnyEvent) -> RerunLeased:
    assert isinstance(event.body, RerunLeased)
    return event.body


def _reruns(view: LogView, runs: set[str]) -> list[Rerun]:
    view.prefetch_streams(map(streams.manifest, runs))
    held = (run for run in runs if view.head(streams.manifest(run)) is not None)
    return sorted((r for run in held for r in reruns_of(view, run).values()), key=lambda r: r.id)
