"""Limits on what the public may write. They count the log itself, so they hold across processes."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from math import ceil

import sqlalchemy as sa

from ledger.commands.addresses import count_registration
from ledger.db.query import Query, among
from ledger.encoding.times import format_instant, parse_instant
from ledger.errors import Forbidden, RateLimited
from ledger.events import QUIET_TYPES, AnyEvent
from ledger.events.authority import Role
from ledger.events.notes import Note
from ledger.events.registration import KeyRegistered
from ledger.events.reruns import RerunRequested
from ledger.events.roles import KeyRotated
from ledger.log.batch import Batch
from ledger.log.tables import events, first_after
from ledger.runtime.home import Home
from ledger.settings import Settings

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
MAX_ROTATIONS = 100  # by a key without a role, since each check of it reads its predecessors

_QUIET_NAME = {stated.TYPE: quiet.TYPE for stated, quiet in QUIET_TYPES.items()}

_LATEST = (
    sa.select(events.c.idx, events.c.time)
    .where(events.c.idx >= first_after("since"))
    .order_by((events.c.idx + 0).desc())
    .limit(sa.bindparam("most"))
)
_BY_ANYONE = Query(_LATEST.where(among(events.c.type, "types")))
# Adding nothing to the type keeps the planner off that index, which holds everybody's events.
_BY_ACTORS = Query(
    _LATEST.where(among(events.c.actor, "actors"), among(events.c.type + "", "types"))
)


@dataclass(frozen=True)
class Quotas:
    settings: Settings
    address: str | None = None  # the client's

    def enforce(self, batch: Batch, event: AnyEvent) -> None:
        """Raise if `event`, which is staged, goes past a limit."""
        body, settings = event.body.stated(), self.settings
        if isinstance(body, Note):
            keys = batch.authority.lineage(event.actor)
            limit = settings.attestations_per_day
            require_within(batch, body.TYPE, keys, limit, DAY, f"A key may add {limit} such a day")
        elif isinstance(body, RerunRequested):
            if not batch.authority.holds(event.actor, Role.MAINTAINER, event.index):
                keys, limit = batch.authority.lineage(event.actor), settings.reruns_per_day
                rule = f"A key may ask for {limit} reruns a day"
                require_within(batch, body.TYPE, keys, limit, DAY, rule)
        elif isinstance(body, KeyRotated):
            keys = batch.authority.lineage(event.actor)
            require_within(batch, body.TYPE, keys, 3, DAY, "A key may be rotated 3 times a day")
            if len(keys) > MAX_ROTATIONS and not batch.authority.key_state(event.actor).grants:
                message = f"A key may be rotated {MAX_ROTATIONS} times in all. Register a new one."
                raise Forbidden(message, code="unfit-key")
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
            if self.address:
                share = settings.registrations_per_address or max(10, limit // 6)
                folder = Home(settings).registrations
                count_registration(folder, self.address, share, batch.now)


def require_within(
    batch: Batch,
    event_type: str,
    actors: list[str] | None,
    limit: int,
    period: timedelta,
    rule: str,
) -> None:
    """Raise if these actors, or all, have more than `limit` such events in the last `period`."""
    since, types = _earlier(batch.now, period), [event_type, _QUIET_NAME.get(event_type, "")]
    times = [
        format_instant(batch.now)
        for event, _ in batch.added
        if event.body.TYPE in types and (not actors or event.actor in actors)
    ]
    if actors and len(times) + batch.stored_by(actors, since) <= limit:
        return  # even with their events of every other type
    query, whose = (_BY_ACTORS, {"actors": actors}) if actors else (_BY_ANYONE, {})
    stored = query.rows(batch.connection, types=types, since=since, most=limit, **whose)
    times += [time for time in batch.real_times(stored) if time > since]
    if len(times) > limit:
        left = parse_instant(times[limit]) - parse_instant(since)
        raise RateLimited.after(rule, max(1, ceil(left.total_seconds())))


@lru_cache(maxsize=4)  # the events of a commit share their time
def _earlier(now: datetime, period: timedelta) -> str:
    return format_instant(now - period)
