"""Limits on what the public may write. They count the log itself, so they hold across processes."""

from dataclasses import dataclass
from datetime import timedelta
from math import ceil

import sqlalchemy as sa

from ledger.errors import Forbidden, RateLimited
from ledger.pure.authority import Role
from ledger.pure.events import AnyEvent
from ledger.pure.events.notes import Note
from ledger.pure.events.registration import KeyRegistered
from ledger.pure.events.reruns import OPEN, RerunRequested, reruns_of
from ledger.pure.events.roles import KeyRotated
from ledger.pure.times import format_instant, parse_instant
from ledger.settings import Settings
from ledger.stored.log.batch import Batch
from ledger.stored.log.tables import events

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


@dataclass(frozen=True)
class Quotas:
    settings: Settings

    def enforce(self, batch: Batch, event: AnyEvent) -> None:
        """Raise if `event`, the last one staged, goes past a limit."""
        body, settings = event.body, self.settings
        if isinstance(body, Note):
            keys = batch.authority.lineage(event.actor)
            limit = settings.attestations_per_day
            require_within(batch, body.TYPE, keys, limit, DAY, f"A key may add {limit} such a day")
        elif isinstance(body, RerunRequested):
            if not batch.authority.holds(event.actor, Role.MAINTAINER, event.index):
                keys, limit = batch.authority.lineage(event.actor), settings.reruns_per_day
                rule = f"A key may ask for {limit} reruns a day"
                require_within(batch, body.TYPE, keys, limit, DAY, rule)
                waiting = sum(rerun.state in OPEN for rerun in reruns_of(batch, body.run).values())
                if waiting > settings.open_reruns_per_run:
                    message = f"The run has {waiting - 1} reruns waiting already. Try again later."
                    raise RateLimited(message, retry_after=600)
        elif isinstance(body, KeyRotated):
            keys = batch.authority.lineage(event.actor)
            require_within(batch, body.TYPE, keys, 3, DAY, "A key may be rotated 3 times a day")
        elif isinstance(body, KeyRegistered):
            if not settings.open_registration:
                raise Forbidden(
                    "This ledger does not take new keys over HTTP. Write the request to a file "
                    "with `kledger key register --output FILE`, and give that to its operator.",
                    code="registration-closed",
                )
            limit = settings.registrations_per_hour
            require_within(
                batch, body.TYPE, None, limit, HOUR, f"{limit} keys may register an hour"
            )


def require_within(
    batch: Batch,
    event_type: str,
    actors: list[str] | None,
    limit: int,
    period: timedelta,
    rule: str,
) -> None:
    """Raise if these actors, or all, have more than `limit` such events in the last `period`."""
    now = parse_instant(batch.time)
    since = format_instant(now - period)
    first = sa.select(events.c.idx).where(events.c.time > since)
    first = first.order_by(events.c.time, events.c.idx).limit(1)
    query = sa.select(events.c.time).where(
        events.c.type == event_type, events.c.idx >= first.scalar_subquery()
    )
    if actors:
        query = query.where(events.c.actor.in_(actors))
    times = [
        event.time
        for event, _ in batch.added
        if event_type == event.body.TYPE and (not actors or event.actor in actors)
    ]
    times += batch.connection.execute(query.order_by(events.c.idx.desc()).limit(limit)).scalars()
    if len(times) > limit:
        wait = max(1, ceil((parse_instant(times[limit]) + period - now).total_seconds()))
        raise RateLimited(f"{rule}. Try again in {wait:,} seconds.", retry_after=wait)
