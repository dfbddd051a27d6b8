"""Rankings, the history of records, and what a correction would do to them."""

import re
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from ledger.db.database import starts_with
from ledger.errors import Conflict, NotFound, Refused
from ledger.events import BODIES, Event
from ledger.events.corrections import Correction, RunSuperseded
from ledger.log.view import LogView
from ledger.projections.cohorts import load_members, member_of, rank_cohort
from ledger.projections.tables import cohorts, members, records
from ledger.queries.paging import Json, cut, number_in
from ledger.queries.states import states_by_key
from ledger.runs.run import read_run

CORRECTIONS = {body.PREDICATE: body for body in BODIES if issubclass(body, Correction)}

_UNRANKED = 10**14
_IN_RECORD = (
    *("title", "primary", "operation", "workload", "implementation", "hardware", "setup"),
    *("credit", "source", "findings"),
)


def resolve_cohort(view: LogView, reference: str) -> sa.Row[*tuple[Any, ...]]:
    start = reference.strip().lower().removeprefix("sha256:").rstrip("….")
    found = []
    if re.fullmatch(r"[0-9a-f]{4,64}", start):
        query = sa.select(cohorts).where(starts_with(cohorts.c.cohort, f"sha256:{start}"))
        found = list(view.connection.execute(query.limit(2)))
    if not found:
        raise NotFound(f"No cohort has the comparison key {reference[:80]!r}.")
    if len(found) > 1:
        raise Conflict("Several comparison keys start so. Give more of it.", code="ambiguous")
    return found[0]


def cohort_ranking(view: LogView, reference: str, cursor: str | None, limit: int) -> Json:
    """Best first, then the runs that do not rank."""
    cohort = resolve_cohort(view, reference)
    place = sa.func.coalesce(members.c.rank, _UNRANKED)
    query = sa.select(place, members.c.run).where(members.c.cohort == cohort.cohort)
    if cursor:
        rank, _, run = cursor.partition("-")
        query = query.where(sa.tuple_(place, members.c.run) > (number_in(rank), number_in(run)))
    found = view.connection.execute(query.order_by(place, members.c.run).limit(limit + 1)).all()
    page, following = cut(found, limit, lambda row: f"{row[0]}-{row[1]}")
    return {
        "comparisonKey": cohort.cohort,
        "size": cohort.size,
        "ranked": cohort.ranked,
        "items": list(states_by_key(view, [row.run for row in page]).values()),
        "next": following,
        "asOf": view.size,
    }


def list_records(view: LogView, cohort: str | None, cursor: str | None, limit: int) -> Json:
    """Each time that a cohort's best result was first set or beaten, latest first."""
    query = sa.select(records).order_by(records.c.observed.desc(), records.c.run.desc())
    if cohort:
        query = query.where(records.c.cohort == resolve_cohort(view, cohort).cohort)
    if cursor:
        observed, _, last = cursor.rpartition("_")
        query = query.where(
            sa.tuple_(records.c.observed, records.c.run) < (observed, number_in(last))
        )
    found = view.connection.execute(query.limit(limit + 1)).all()
    page, following = cut(found, limit, lambda row: f"{row.observed}_{row.run}")
    keys = {key for row in page for key in (row.run, row.previous) if key is not None}
    states = states_by_key(view, list(keys))
    items = []
    for row in page:
        run, previous = states[row.run], states.get(row.previous)
        items.append(
            {
                "comparisonKey": row.cohort,
                "run": run["digest"],
                "at": run["observedAt"],
                **{name: run[name] for name in _IN_RECORD},
                "previousRun": previous and previous["digest"],
                "previousPrimary": previous and previous["primary"],
            }
        )
    return {"items": items, "next": following, "asOf": view.size}


def preview_correction(view: LogView, predicate: str, run: str, **more: Any) -> list[Json]:
    """The ranks that would change if a maintainer made this correction next."""
    kind, before = CORRECTIONS[predicate], read_run(view, run)
    if bool(more) != (kind is RunSuperseded):
        raise Refused("A supersession, and no other correction, takes `by`.")
    body = kind(run=run, reason="", **more)
    body.require(before.corrections, view)
    body.check_on_write(view)
    after = body.apply(Event(view.size, "", "", body, {}), before.corrections)
    corrected = member_of(replace(before, corrections=after))
    if corrected is None:
        return []
    now = load_members(view.connection, [corrected.cohort])[corrected.cohort]
    ranks = rank_cohort([corrected if m.run == corrected.run else m for m in now]).ranks
    return [
        {"run": member.digest, "before": member.rank, "after": ranks.get(member.run)}
        for member in sorted(now, key=lambda member: (member.rank or _UNRANKED, member.run))
        if member.rank != ranks.get(member.run)
    ]
