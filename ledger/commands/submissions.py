"""Taking a kit with its claim from any registered key, within that key's quotas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from math import ceil

import sqlalchemy as sa

from ledger.commands.quotas import Quotas
from ledger.commands.submit import SignedStatement, stage
from ledger.encoding.packing import Packed, unpack
from ledger.encoding.times import format_instant, parse_instant
from ledger.errors import RateLimited, Refused, TooLarge
from ledger.events.authority import Role
from ledger.events.ingestion import ManifestRecord
from ledger.events.submissions import SubmissionReceived, SubmissionRecorded
from ledger.ingest import InputFile, Options, read
from ledger.ingest.preparation import Spool, prepare
from ledger.ingest.submitting import bounded, require_uncompressed, submission_of
from ledger.kits import problem_digest
from ledger.log.batch import Batch
from ledger.log.clock import ClockGuard
from ledger.log.tables import events, first_after
from ledger.log.view import LogView
from ledger.log.writer import Appended, Log
from ledger.runtime.home import Home
from ledger.settings import Settings

DAY = timedelta(days=1)


def require_room(
    view: LogView, request: SignedStatement[SubmissionReceived], settings: Settings, now: datetime
) -> None:
    """Raise unless the key's quotas allow one more submission of this size."""
    size, authority = request.body.size, view.authority
    if size > settings.max_submission_bytes:
        raise TooLarge(
            f"The kit's files take {size:,} bytes. A submission may take "
            f"{settings.max_submission_bytes:,}; an ingester can add a larger kit."
        )
    roles = (Role.INGESTER, Role.MAINTAINER)
    if any(authority.holds(request.actor, role, view.size) for role in roles):
        return
    since, keys = format_instant(now - DAY), authority.lineage(request.actor)
    query = sa.select(events.c.idx).where(events.c.idx >= first_after("since"))
    query = query.where(events.c.actor.in_(keys), events.c.type + "" == SubmissionReceived.TYPE)
    found = view.events(sorted(view.connection.scalars(query, {"since": since})))
    found += [event for event, _ in view.added] if isinstance(view, Batch) else []
    own = [
        (event, event.body.size)
        for event in found
        if isinstance(event.body, SubmissionReceived) and event.actor in keys
    ]
    times = ClockGuard(Home(settings).clock).real_times([(e.index, e.time) for e, _ in own], now)
    earlier = [(time, size) for time, (_, size) in zip(times, own, strict=True) if time > since]
    if len(earlier) >= settings.submissions_per_day:
        rule = f"A key may make {settings.submissions_per_day} submissions a day"
    elif size + sum(size for _, size in earlier) > settings.submission_bytes_per_day:
        rule = f"A key may submit {settings.submission_bytes_per_day:,} bytes a day"
    else:
        return
    freed = parse_instant(earlier[0][0]) + DAY if earlier else now + DAY
    wait = max(1, min(ceil((freed - now).total_seconds()), int(DAY.total_seconds())))
    raise RateLimited.after(rule, wait)


def submit_kit(
    log: Log,
    request: SignedStatement[SubmissionReceived],
    files: Sequence[InputFile],
    quotas: Quotas | None,
) -> Appended:
    """The statement and all its records are committed together, or none of them is."""
    options = Options.from_statement(request.body.options)
    require_uncompressed(files)
    readings = read(files, options)
    if len(readings) != 1:
        raise Refused("These files do not belong together. Submit one kit at a time.")
    with Spool() as spool:
        prepared = prepare(replace(readings[0], items=bounded(readings[0].items)), options, spool)
        if request.body.without_seen() != submission_of(prepared):
            raise Refused(
                "The files do not hold the manifests that the statement commits to. If they are "
                "the signed ones, client and server run different releases.",
                code="inventory-mismatch",
            )
        own = prepared.blobs()
        records = list(_with_problems(r for block in prepared.blocks() for r in block))

    def command(batch: Batch) -> int:
        if (first := batch.head(request.idempotency_key)) is not None:
            return first
        if quotas:
            require_room(batch, request, quotas.settings, batch.now)
        index = stage(batch, request, own)
        for position, (record, problem, blobs) in enumerate(records):
            body = SubmissionRecorded(index, position, record, problem)
            batch.append(body, request.actor, blobs=blobs)
        return index

    return log.append(command)


def _with_problems(
    records: Iterator[tuple[ManifestRecord, list[Packed]]],
) -> Iterator[tuple[ManifestRecord, str | None, list[Packed]]]:
    """The runs of a kit name mostly the same blobs, so one copy of each is held."""
    held: dict[str, Packed] = {}
    for record, blobs in records:
        shared = [held.setdefault(blob.digest, blob) for blob in blobs]
        fetch = partial(_unpacked, held)
        yield record, problem_digest(record.kit.digest, fetch) if record.kit else None, shared


def _unpacked(held: dict[str, Packed], digest: str) -> bytes:
    return unpack(held[digest])
