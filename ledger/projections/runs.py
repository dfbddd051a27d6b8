"""Projects each run's own rows."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from ledger.db.database import in_groups
from ledger.db.inserting import insert_rows
from ledger.db.query import Query, among
from ledger.events.corrections import RunSuperseded
from ledger.events.ingestion import ManifestRecorded
from ledger.events.submissions import ingestions_in
from ledger.log.view import LogView
from ledger.projections import listing, tables
from ledger.projections.changes import Changes
from ledger.projections.cohorts import COHORT_CODES, Member, member_of, project_cohorts
from ledger.projections.description import Description, describe_runs
from ledger.projections.duplicates import find_duplicates, row_aliases, submission_of
from ledger.projections.listing import RunRow, SortKeys, short_digest
from ledger.projections.search import index_runs
from ledger.runs import findings

SHARED_LOG = findings.shared_log().code
RUNS_AT_ONCE = 2000

_DEPENDENTS = Query(
    sa.select(tables.runs.c.digest)
    .join(tables.dependents, tables.dependents.c.run == tables.runs.c.run)
    .where(among(tables.dependents.c.manifest, "manifests"))
)
_KNOWN = Query(sa.select(tables.runs).where(among(tables.runs.c.run, "keys")))


class RunRows(NamedTuple):
    """All that one run puts into the tables by itself."""

    key: int
    row: RunRow
    sort_keys: SortKeys
    document: str
    member: Member | None
    codes: set[str]
    aliases: set[str]
    needs: set[int]
    submission: str | None  # to GPU MODE


def draft_runs(view: LogView, digests: Sequence[str]) -> dict[str, RunRows]:
    """The costly part, which reads the log alone and so needs no lock."""
    shapes: dict[str, list[str]] = {}
    return {one.run.digest: _rows(one, shapes) for one in describe_runs(view, digests)}


def project_runs(
    view: LogView, target: sa.Connection, changes: Changes, drafted: dict[str, RunRows]
) -> None:
    """Bring up to date the changed runs, those that depend on a change, and their cohorts."""
    stale = changes.runs | dependent_runs(target, changes.manifests)
    cohorts: set[str] = set()
    logs: set[str] = set()
    submissions: set[str] = set()
    for group in in_groups(sorted(stale), RUNS_AT_ONCE):
        # A view remembers all that it reads, so each group takes a new one.
        late = draft_runs(view.at(view.size), [digest for digest in group if digest not in drafted])
        rows = sorted([*late.values(), *(drafted[digest] for digest in group if digest in drafted)])
        logs |= _write(target, rows)
        cohorts |= {one.member.cohort for one in rows if one.member}
        submissions |= {one.submission for one in rows if one.submission}
    duplicates = find_duplicates(view, target, submissions)
    for group in in_groups(sorted(duplicates), RUNS_AT_ONCE):
        rows = [_rows(one, {}) for one in describe_runs(view.at(view.size), group, duplicates)]
        _write(target, rows)
        cohorts |= {one.member.cohort for one in rows if one.member}
    project_cohorts(target, sorted(cohorts))
    for group in in_groups(sorted(logs)):
        _flag_shared_logs(target, group)


def dependent_runs(connection: sa.Connection, manifests: set[str]) -> set[str]:
    groups = in_groups(list(map(short_digest, manifests)))
    return {run for group in groups for (run,) in _DEPENDENTS.rows(connection, manifests=group)}


def runs_naming(view: LogView, one: str, other: str, limit: int) -> list[str]:
    """The latest runs that depend on both of two manifests."""
    table = tables.dependents
    both = [sa.select(table.c.run).where(table.c.manifest == short_digest(d)) for d in (one, other)]
    query = sa.select(tables.runs.c.digest).where(tables.runs.c.run.in_(sa.intersect(*both)))
    return list(view.connection.scalars(query.order_by(tables.runs.c.run.desc()).limit(limit)))


def _rows(one: Description, shapes: dict[str, list[str]]) -> RunRows:
    row, member = listing.run_row(one), member_of(one.run)
    return RunRows(
        one.key,
        row,
        listing.sort_keys(one, row),
        listing.search_document(one, row, shapes),
        member._replace(trust=row.trust) if member else None,
        {found.code for found in one.findings},
        _aliases(one),
        set(map(short_digest, _depends_on(one))),
        submission_of(one.run.recorded.source),
    )


def _write(target: sa.Connection, rows: list[RunRows]) -> set[str]:
    """Replace these runs' rows. Returns the logs that they cite, or cited before."""
    runs, flags = tables.runs, tables.findings
    old = list(map(RunRow._make, _KNOWN.rows(target, keys=[one.key for one in rows])))
    new = [one.row for one in rows]
    if known := [row.run for row in old]:
        for table in (runs, tables.sort_keys, tables.members):
            target.execute(table.delete().where(table.c.run.in_(known)))
        target.execute(
            flags.delete().where(flags.c.run.in_(known), flags.c.code.not_in(COHORT_CODES))
        )
    insert_rows(target, runs, new)
    insert_rows(target, tables.sort_keys, [one.sort_keys for one in rows])
    insert_rows(target, tables.members, [one.member for one in rows if one.member])
    insert_rows(target, flags, [(one.key, code) for one in rows for code in one.codes])
    aliases = sorted((alias, one.key) for one in rows for alias in one.aliases)
    insert_rows(target, tables.aliases, aliases, skip_existing=True)
    needs = sorted((need, one.key) for one in rows for need in one.needs)
    insert_rows(target, tables.dependents, needs, skip_existing=True)
    index_runs(target, {one.key: one.document for one in rows})
    listing.update_tallies(target, old, new)
    return {row.log for row in (*old, *new) if row.log}


def _aliases(one: Description) -> set[str]:
    """From stolen keys' ingestions too, so that an old citation always resolves.

    Not from submissions, by which anyone could make another run's id ambiguous.
    """
    bodies = [event.body for event in ingestions_in(one.run.recorded.events)]
    claims = [
        b.record.source for b in bodies if isinstance(b, ManifestRecorded) and b.record.source
    ]
    upstream = {f"id:{claim.upstream_id.lower()}" for claim in claims if claim.upstream_id}
    return (
        row_aliases(claims)
        | upstream
        | {f"external:{claim.external_id}" for claim in claims if claim.external_id}
    )


def _depends_on(one: Description) -> list[str]:
    # Both operations, so that the set only ever grows, whichever manifest arrives first.
    owners = (one.run.workload, one.run.implementation)
    bodies = (event.body for event in one.run.recorded.events)
    older = [b.run for b in bodies if isinstance(b, RunSuperseded) and b.by == one.run.digest]
    operations = [owner.operation for owner in owners if owner]
    # A submission's state decides whether the runs that its reruns measured are listed.
    claim = [one.run.result_of.run] if one.run.result_of and one.run.submitted_problem else []
    return [*one.parts.values(), *operations, *older, *claim, *one.run.problems]


def _flag_shared_logs(target: sa.Connection, logs: Sequence[str]) -> None:
    runs, flags = tables.runs, tables.findings
    citing: dict[str, list[int]] = {}
    for log, run in target.execute(sa.select(runs.c.log, runs.c.run).where(runs.c.log.in_(logs))):
        citing.setdefault(log, []).append(run)
    for keys in citing.values():
        if len(keys) >= findings.SHARED_LOG_RUNS:
            insert_rows(target, flags, [(run, SHARED_LOG) for run in keys], skip_existing=True)
    few = [run for keys in citing.values() if len(keys) < findings.SHARED_LOG_RUNS for run in keys]
    for group in in_groups(few):
        target.execute(flags.delete().where(flags.c.run.in_(group), flags.c.code == SHARED_LOG))
