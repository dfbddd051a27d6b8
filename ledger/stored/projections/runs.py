"""Projects each run's own rows."""

import re
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from ledger.pure import findings, streams
from ledger.pure.events.corrections import RunSuperseded
from ledger.pure.events.ingestion import RUN_KIND
from ledger.pure.manifests import Manifest
from ledger.pure.manifests.facts import observed_order
from ledger.pure.recorded import recorded
from ledger.stored.database import in_groups, insert_rows
from ledger.stored.log.view import LogView
from ledger.stored.projections import tables
from ledger.stored.projections.cohorts import COHORT_CODES, member_of, project_cohorts
from ledger.stored.projections.description import Description, describe_runs

SHARED_LOG = findings.shared_log().code
_RUNS_AT_ONCE = 2000


def project_runs(view: LogView, target: sa.Connection, manifests: set[str]) -> None:
    """Bring up to date these manifests' runs, those that depend on them, and their cohorts."""
    stale: dict[str, None] = {}
    for group in in_groups(sorted(manifests), _RUNS_AT_ONCE):
        stale |= dict.fromkeys(_affected_runs(_bounded(view, len(manifests)), target, group))
    cohorts: set[str] = set()
    logs: set[str] = set()
    for group in in_groups(list(stale), _RUNS_AT_ONCE):
        described = describe_runs(_bounded(view, len(stale)), group)
        logs |= _write(target, described)
        cohorts |= {one.run.comparison_key for one in described if one.run.comparison_key}
    project_cohorts(target, sorted(cohorts))
    for group in in_groups(sorted(logs)):
        _flag_shared_logs(target, group)


def words_of(text: str) -> list[str]:
    """How both searches and the searched are split."""
    return re.findall(r"[^\W_]+", text.lower())


def _bounded(view: LogView, count: int) -> LogView:
    """A view remembers all that it reads, so large jobs take a new one for each group."""
    return view if count <= _RUNS_AT_ONCE else view.at(view.size)


def _affected_runs(view: LogView, target: sa.Connection, manifests: Sequence[str]) -> list[str]:
    view.prefetch_streams(map(streams.manifest, manifests))
    own = [d for d in manifests if (held := recorded(view, d)) and held.record.kind == RUN_KIND]
    query = (
        sa.select(tables.runs.c.digest)
        .join(tables.dependents, tables.dependents.c.run == tables.runs.c.run)
        .where(tables.dependents.c.manifest.in_([_short(digest) for digest in manifests]))
    )
    return [*own, *target.execute(query).scalars()]


def _write(target: sa.Connection, described: list[Description]) -> set[str]:
    """Replace these runs' rows. Returns the logs that they cite, or cited before."""
    keys = [one.key for one in described]
    runs, flags = tables.runs, tables.findings
    old = target.execute(sa.select(runs.c.run, runs.c.log).where(runs.c.run.in_(keys))).all()
    if known := [row.run for row in old]:
        for table in (runs, tables.states, tables.members):
            target.execute(table.delete().where(table.c.run.in_(known)))
        target.execute(
            flags.delete().where(flags.c.run.in_(known), flags.c.code.not_in(COHORT_CODES))
        )
    described = sorted(described, key=lambda one: one.key)
    rows = [_run_row(one) for one in described]
    insert_rows(target, runs, rows)
    insert_rows(target, tables.states, [(one.key, orjson.dumps(one.state)) for one in described])
    insert_rows(target, tables.members, [m for one in described if (m := member_of(one.run))])
    codes = {(one.key, found["code"]) for one in described for found in one.state["findings"]}
    insert_rows(target, flags, sorted(codes))
    aliases = {(alias, one.key) for one in described for alias in _aliases(one)}
    insert_rows(target, tables.aliases, sorted(aliases), skip_existing=True)
    needs = {(_short(digest), one.key) for one in described for digest in _depends_on(one)}
    insert_rows(target, tables.dependents, sorted(needs), skip_existing=True)
    return {log for log in [*(row.log for row in old), *map(log_of, described)] if log}


def log_of(one: Description) -> str | None:
    return findings.evidence_log(one.manifests["run"]) if "run" in one.manifests else None


def _run_row(one: Description) -> tuple[Any, ...]:
    state, source = one.state, one.run.recorded.source
    operation, environment = one.manifests.get("operation"), one.manifests.get("environment")
    architecture = environment.spec["hardware"]["architecture"] if environment else ""
    searchable = [
        state["title"],
        *(state[part]["name"] for part in ("operation", "implementation")),
        state["hardware"],
        operation and operation.spec["family"],
        source and source.name,
        source and source.external_id,
    ]
    return (
        one.key,
        one.run.digest,
        state["status"],
        state["evidence"]["level"],
        source.name if source else None,
        observed_order(state["observedAt"]),
        one.parts.get("operation"),
        operation and _operation_names(operation, state["operation"]["name"]),
        _spaced([state["hardware"], architecture]),
        log_of(one),
        _spaced(searchable),
    )


def _operation_names(operation: Manifest, shown: str) -> str:
    names = (operation.metadata["name"], operation.spec["family"], shown)
    return f"|{'|'.join(dict.fromkeys(' '.join(words_of(name)) for name in names))}|"


def _spaced(texts: list[Any]) -> str:
    """Distinct words with a space on both sides of each, for LIKE to match whole ones."""
    words = dict.fromkeys(words_of(" ".join(filter(None, texts))))
    return f" {' '.join(words)} "


def _aliases(one: Description) -> set[str]:
    """From void records too, so that an old citation always resolves."""
    claims = [record.source for record in one.run.recorded.every_record if record.source]
    upstream = {f"id:{claim.upstream_id.lower()}" for claim in claims if claim.upstream_id}
    return upstream | {f"external:{claim.external_id}" for claim in claims if claim.external_id}


def _depends_on(one: Description) -> list[str]:
    # Both operations, so that the set only ever grows, whichever manifest arrives first.
    owners = (one.run.workload, one.run.implementation)
    bodies = (event.body for event in one.run.recorded.events)
    older = [b.run for b in bodies if isinstance(b, RunSuperseded) and b.by == one.run.digest]
    return [*one.parts.values(), *(owner.operation for owner in owners if owner), *older]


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


def _short(digest: str) -> int:
    return int(digest[7:22], 16)
