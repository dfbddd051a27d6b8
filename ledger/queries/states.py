"""A run's state, now or at a past size."""

import dataclasses
from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from ledger.db.database import in_groups
from ledger.db.query import Query, among, spaced
from ledger.errors import NotFound
from ledger.events import streams
from ledger.events.manifest_state import load_manifest_state
from ledger.log.view import LogView
from ledger.projections import tables
from ledger.projections.cohorts import Member, load_members, member_of, rank_cohort
from ledger.projections.description import Description, describe_runs
from ledger.projections.duplicates import duplicates_among
from ledger.projections.listing import log_of
from ledger.projections.runs import SHARED_LOG
from ledger.queries.notes import STANDING_NOTES, past_notes, standing_notes
from ledger.queries.paging import Json
from ledger.queries.summary import CohortSize, Standing, summarise
from ledger.runs import findings
from ledger.runs.run import read_run

_SHOWN_PARTS = ("run", "protocol", "environment")

_RUNS = tables.runs.c
_CODES = sa.select(spaced(tables.findings.c.code)).where(tables.findings.c.run == _RUNS.run)
_STANDING = (
    tables.members.c.rank,
    *tables.cohorts.c["size", "ranked", "leader"],
    _CODES.scalar_subquery(),
)


def _with_ranks(runs: sa.FromClause) -> sa.Join:
    ranked = runs.outerjoin(tables.members, tables.members.c.run == _RUNS.run)
    return ranked.outerjoin(tables.cohorts, tables.cohorts.c.cohort == tables.members.c.cohort)


_OF_KEYS = Query(
    sa.select(_RUNS.digest, _RUNS.duplicate_of, *_STANDING)
    .select_from(_with_ranks(tables.runs))
    .where(among(_RUNS.run, "keys"))
)
# The cursor comes first, since a rebuild locks the tables in that order too.
_OF_DIGEST = tables.cursor.join(tables.runs, _RUNS.digest == sa.bindparam("digest"))
_WHOLE = Query(
    sa.select(tables.cursor.c.size, _RUNS.duplicate_of, *STANDING_NOTES, *_STANDING)
    .select_from(_with_ranks(_OF_DIGEST))
    .where(tables.cursor.c.version == sa.bindparam("version"))
)


def states_by_key(view: LogView, keys: Sequence[int]) -> dict[int, Json]:
    """In the order of `keys`, without their manifests and notes."""
    rows = _OF_KEYS.rows(view.connection, keys=list(keys))
    duplicates = {digest: original for digest, original, *_ in rows}
    found = {
        one.key: _rendered(view, one, _standing(*row[2:]))
        for one, row in zip(describe_runs(view, list(duplicates), duplicates), rows, strict=True)
    }
    return {key: found[key] for key in keys}


def run_state(view: LogView, digest: str) -> Json:
    """As far as the projections have got. One statement reads them, so it needs no snapshot."""
    rows = _WHOLE.rows(view.connection, digest=digest, version=tables.VERSION)
    if not rows:
        raise NotFound(f"The ledger holds no run {digest}.", code="unknown-run")
    size, original, counts, latest, *standing = rows[0]
    if size != view.size:
        view = LogView(view.connection, view.log_cache, size)
    (described,) = describe_runs(view, [digest], {digest: original})
    return _in_full(view, described, _standing(*standing)) | standing_notes(view, counts, latest)


def _standing(
    rank: int | None, size: int | None, ranked: int, leader: str | None, codes: str | None
) -> Standing:
    return Standing(rank, CohortSize(size, ranked, leader) if size else None, (codes or "").split())


def past_state(view: LogView, digest: str) -> Json:
    """The state at the view's size, worked out from the log."""
    if load_manifest_state(view, digest) is None:
        raise NotFound(
            f"Run {digest} was not yet in the ledger at size {view.size}.", code="unknown-run"
        )
    (described,) = describe_runs(view, [digest], duplicates_among(view, [digest]))
    rank, cohort, codes = None, None, []
    if described.run.was_listed and (comparison_key := described.run.comparison_key):
        members = members_at(view, comparison_key)
        ranking = rank_cohort(members)
        rank = ranking.ranks.get(described.key)
        cohort = CohortSize(len(members), len(ranking.ranks), ranking.leader)
        codes = [code for key, code in ranking.findings if key == described.key]
    if log := log_of(described):
        citing = sa.select(sa.func.count()).where(
            tables.runs.c.log == log, tables.runs.c.run < view.size
        )
        if view.connection.execute(citing).scalar_one() >= findings.SHARED_LOG_RUNS:
            codes.append(SHARED_LOG)
    return _in_full(view, described, Standing(rank, cohort, codes)) | past_notes(view, digest)


def members_at(view: LogView, comparison_key: str) -> list[Member]:
    """A run never leaves its cohort, so today's members include those of any past size."""
    today = load_members(view.connection, [comparison_key])[comparison_key]
    members: list[Member] = []
    for group in in_groups([member.digest for member in today if member.run < view.size]):
        part = view.at(view.size)
        part.prefetch_streams(map(streams.manifest, group))
        links = duplicates_among(part, group)
        runs = (dataclasses.replace(read_run(part, d), duplicate_of=links.get(d)) for d in group)
        members += filter(None, map(member_of, runs))
    return members


def _rendered(view: LogView, one: Description, standing: Standing) -> Json:
    encoded = msgspec.json.encode(summarise(view, one, standing))
    reply: Json = msgspec.json.decode(encoded)  # with lists for tuples
    return reply


def _in_full(view: LogView, one: Description, standing: Standing) -> Json:
    held = one.manifests
    shown = {part: held[part].document if part in held else None for part in _SHOWN_PARTS}
    return _rendered(view, one, standing) | {"manifest": shown, "asOf": view.size}
