"""Reruns, the queue and runners. They are read from the log, so they never lag."""

from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from ledger.events.authority import Role
from ledger.events.budget import daily_budget, last_budget_statement
from ledger.events.requests import Request, follow_request
from ledger.events.reruns import OPEN, RULES, RerunExpired
from ledger.events.results import RerunCompleted
from ledger.events.rules import last_rules_statement, rules_in_force
from ledger.log.tables import events
from ledger.log.view import LogView
from ledger.projections import tables
from ledger.queries.keys import signers
from ledger.queries.paging import Json, cut, number_in
from ledger.queries.rerun_summary import describe_rerun
from ledger.runs.run import read_run
from ledger.scheduling.matching import Matcher
from ledger.scheduling.presence import known_runners, silence_allowed
from ledger.scheduling.queue import device_seconds, leased_reruns, open_requests
from ledger.scheduling.turns import Turn, runner_for, turns
from ledger.settings import Settings


def rerun_in_full(view: LogView, settings: Settings, now: datetime, rerun_id: int) -> Json:
    """With what its runner signed, and each trial's samples."""
    request = follow_request(view, rerun_id)
    (described,) = _described(view, settings, now, [request])
    result = request.ending.body if request.ending else None
    if not isinstance(result, RerunCompleted):
        return described | {"outcome": None, "reports": None}
    reports = _reports(view.blob(result.samples))
    return described | {"outcome": msgspec.to_builtins(result.outcome), "reports": reports}


def list_reruns(
    view: LogView,
    settings: Settings,
    now: datetime,
    cursor: str | None,
    limit: int,
    *,
    run: str | None = None,
    state: str | None = None,
) -> Json:
    """Newest first. `view` must be of the size that the projections cover."""
    table = tables.requests
    query = sa.select(table.c.id).order_by(table.c.id.desc()).limit(limit + 1)
    if cursor:
        query = query.where(table.c.id < number_in(cursor))
    if run:
        query = query.where(table.c.digest == run)
    if state:
        query = query.where(table.c.state == state)
    ids, following = cut(view.connection.scalars(query).all(), limit, int)
    items = _described(view, settings, now, [follow_request(view, id) for id in ids])
    return {"items": items, "next": following, "asOf": view.size}


def queue(view: LogView, settings: Settings, now: datetime, cursor: str | None, limit: int) -> Json:
    """The requests that are not over: those with a runner first, and then in the order of turns."""
    order = turns(view, settings, now)
    places = {turn.lead.run: place for place, turn in enumerate(order, 1)}
    every = [request for _, waiting in open_requests(view) for request in waiting]
    every.sort(key=lambda request: (places.get(request.run, 0), request.id))
    start = number_in(cursor) if cursor else 0
    items = _described(view, settings, now, every[start : start + limit], order)
    following = str(start + limit) if start + limit < len(every) else None
    return {"items": items, "next": following, "asOf": view.size, "depth": len(every)}


def list_runners(view: LogView, settings: Settings, now: datetime) -> Json:
    """Every key that holds the role, whether or not it was ever heard."""
    authority, heard = view.authority, known_runners(view, now)
    keys = [key for key in authority.key_states if authority.holds(key, Role.RUNNER, view.size)]
    jobs = {rerun.lease.body.runner: rerun.id for rerun in leased_reruns(view) if rerun.lease}
    names, items = signers(view, keys), []
    for key in keys:
        grant, runner = authority.key_state(key).grant_at(Role.RUNNER, view.size), heard.get(key)
        said = runner.announcement if runner else None
        if runner is None or not runner.is_present(silence_allowed(settings)):
            status = "offline"
        else:
            status = "busy" if key in jobs else "unfit" if runner.announcement.unfit else "idle"
        items.append(
            {
                "fingerprint": key,
                "signer": names[key],
                "operator": grant.operator if grant else None,
                "status": status,
                "rerun": jobs.get(key),
                "seen": runner.seen if runner else None,
                "device": msgspec.to_builtins(said.device) if said else None,
                "languages": list(said.languages) if said else [],
                "sandboxed": said.sandboxed if said else None,
                "unfit": said.unfit if said else None,
            }
        )
    return {"items": items, "next": None, "asOf": view.size}


def budget(view: LogView, settings: Settings, now: datetime) -> Json:
    return {
        "seconds": daily_budget(view),
        "usedSeconds": round(device_seconds(view, settings, now), 1),
        "lastStatement": last_budget_statement(view),
    }


def rules(view: LogView) -> Json:
    in_force = rules_in_force(view)
    on = {str(rule): rule in in_force for rule in RULES}
    return {**on, "lastStatement": last_rules_statement(view)}


def queue_depth(view: LogView) -> dict[str, int]:
    """How many reruns are `requested`, and how many `leased`."""
    states = [request.state for _, waiting in open_requests(view) for request in waiting]
    return {state: states.count(state) for state in OPEN}


def lease_expiries(view: LogView) -> int:
    query = sa.select(sa.func.count()).where(events.c.type == RerunExpired.TYPE)
    return view.connection.execute(query).scalar_one()


def _described(
    view: LogView,
    settings: Settings,
    now: datetime,
    requests: list[Request],
    order: list[Turn] | None = None,
) -> list[Json]:
    runs = {digest: read_run(view, digest) for digest in {request.run for request in requests}}
    waiting = {request.run for request in requests if request.state == "requested"}
    in_queue = {}
    if waiting:
        matcher = Matcher(view, settings, now, leased_reruns(view))
        for place, turn in enumerate(order or turns(view, settings, now), 1):
            if (digest := turn.lead.run) in waiting:
                match = runner_for(view, matcher, runs[digest], turn)
                cause = match if isinstance(match, str) else "its turn"
                in_queue[digest] = turn.lead.id, None if turn.held_for else place, cause
    described = []
    for request in requests:
        live: Json = {"place": None, "waitingFor": None}
        if request.state == "requested" and request.run in in_queue:
            lead, live["place"], live["waitingFor"] = in_queue[request.run]
            live["sharedWith"] = lead if lead != request.id else None
        described.append(describe_rerun(view, runs[request.run], request) | live)
    return described


def _reports(blob: bytes | None) -> list[dict[str, Any]] | None:
    """None if it was erased, or if the runner sent something else."""
    try:
        return msgspec.json.decode(blob or b"", type=list[dict[str, Any]])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
