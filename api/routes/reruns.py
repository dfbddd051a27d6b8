"""Reruns: asking for them, running them and reading them, with their kits and their budget."""

from typing import cast

import msgspec
from flask import Response, request

from api.context import log_view, projected, service
from api.routing import API, get, post
from api.schemas import reruns as schemas
from api.schemas.common import PageQuery, ReadQuery
from api.schemas.writes import RerunReceipt, SignedRequest
from api.signed import (
    RECEIPTS,
    Posted,
    append,
    posted,
    posted_envelope,
    receipt_reply,
    require_subject,
)
from ledger.commands import reruns as commands
from ledger.commands.submit import SignedStatement
from ledger.errors import Refused
from ledger.events.kits import KitAttached, KitEvent
from ledger.events.reruns import RerunCancelled, RerunRequested
from ledger.events.results import RerunCompleted, RerunFailed
from ledger.queries import reruns as queries
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run
from ledger.runners.messages import MAX_KIT_REQUEST_BYTES, MAX_REPORT_BYTES, open_heartbeat
from ledger.scheduling.presence import save_heartbeat
from ledger.scheduling.queue import job_of

_RERUN_RECEIPTS = {200: RerunReceipt, 201: RerunReceipt}


@post(f"{API}/runs/<path:run>/reruns", SignedRequest, _RERUN_RECEIPTS)
def request_rerun(run: str) -> Response:
    """Ask for a controlled rerun."""
    signed: SignedStatement[RerunRequested] = posted().request
    require_subject(signed.body.run, run)
    appended = commands.request_rerun(service().ledger.log, signed, service().quotas)
    return receipt_reply(appended, {"id": appended.receipt.index})


@post(f"{API}/reruns/<int:id>", SignedRequest, RECEIPTS)
def end_attempt(id: int) -> Response:
    """Post a runner's result or failure, or cancel the rerun."""
    request.max_content_length = MAX_REPORT_BYTES
    step: Posted[RerunCompleted | RerunFailed | RerunCancelled] = posted()
    body = step.request.body
    if body.rerun != id:
        raise Refused(f"The statement is about rerun {body.rerun}, not {id}.", code="wrong-subject")
    if isinstance(body, RerunCancelled):
        cancellation = cast(SignedStatement[RerunCancelled], step.request)
        log = service().ledger.log
        return receipt_reply(commands.cancel_rerun(log, cancellation, step.blobs), {})
    if not isinstance(body, RerunCompleted):
        return append(step)
    signed = cast(SignedStatement[RerunCompleted], step.request)
    return receipt_reply(commands.complete_rerun(service().ledger.log, signed, step.blobs), {})


@post(f"{API}/runs/<path:run>/kits", SignedRequest, RECEIPTS)
def change_kits(run: str) -> Response:
    """Attach a kit to a run, or approve, reject or go back to one."""
    request.max_content_length = MAX_KIT_REQUEST_BYTES
    change: Posted[KitEvent] = posted()
    body = change.request.body
    require_subject(body.run, run)
    if not isinstance(body, KitAttached):
        return append(change)
    signed = cast(SignedStatement[KitAttached], change.request)
    return receipt_reply(commands.attach_kit(service().ledger.log, signed, change.blobs), {})


@post(f"{API}/budget", SignedRequest, RECEIPTS)
def set_budget() -> Response:
    """Set or lift the daily budget of device time."""
    return append(posted())


@post(f"{API}/heartbeats", SignedRequest, {200: schemas.Assignment})
def take_heartbeat() -> Json:
    """A runner announces its device, and learns of its lease. It never waits, and logs nothing."""
    ledger = service().ledger
    envelope, _ = posted_envelope()
    with log_view() as view:
        runner, heartbeat = open_heartbeat(envelope, view, view.size)
    save_heartbeat(ledger.log, ledger.settings, runner, heartbeat)
    with log_view() as view:
        return {"job": msgspec.to_builtins(job_of(view, runner))}


@get(f"{API}/reruns", schemas.RerunPage, schemas.RerunListQuery)
def list_reruns(
    min_size: int, cursor: str | None, limit: int, run: str | None = None, state: str | None = None
) -> Json:
    """Reruns, newest first."""
    ledger = service().ledger
    with projected(min_size) as view:
        digest = resolve_run(view, run)[1] if run else None
        return queries.list_reruns(
            view, ledger.settings, ledger.log.clock(), cursor, limit, run=digest, state=state
        )


@get(f"{API}/runs/<path:run>/reruns", schemas.RerunPage, PageQuery)
def list_reruns_of_run(run: str, min_size: int, cursor: str | None, limit: int) -> Json:
    """A run's reruns, newest first."""
    return list_reruns(min_size, cursor, limit, run)


@get(f"{API}/reruns/<int:id>", schemas.RerunInFull, ReadQuery)
def show_rerun(id: int, min_size: int) -> Json:
    """One rerun, with its samples."""
    ledger = service().ledger
    with log_view(min_size) as view:
        return queries.rerun_in_full(view, ledger.settings, ledger.log.clock(), id)


@get(f"{API}/queue", schemas.Queue, PageQuery)
def show_queue(min_size: int, cursor: str | None, limit: int) -> Json:
    """The reruns that are not over, in the order of their turns, and what each waits for."""
    ledger = service().ledger
    with log_view(min_size) as view:
        return queries.queue(view, ledger.settings, ledger.log.clock(), cursor, limit)


@get(f"{API}/runners", schemas.RunnerPage, ReadQuery)
def list_runners(min_size: int) -> Json:
    """The keys that hold the role runner, and what each last announced."""
    ledger = service().ledger
    with log_view(min_size) as view:
        return queries.list_runners(view, ledger.settings, ledger.log.clock())


@get(f"{API}/budget", schemas.Budget, ReadQuery)
def show_budget(min_size: int) -> Json:
    """The daily budget of device time, and how much the last 24 hours took."""
    with log_view(min_size) as view:
        return queries.budget(view, service().ledger.settings, service().ledger.log.clock())
