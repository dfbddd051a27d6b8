"""Reading runs and their rankings."""

from flask import Response

from api.context import about_run, projected, service
from api.routing import API, get
from api.schemas import lists
from api.schemas import runs as schemas
from api.schemas.common import PageQuery
from api.schemas.log import Trail, TrailQuery
from ledger.log.view import LogView
from ledger.queries import cohorts, events, export, notes, runs, states
from ledger.queries.filters import RunFilter
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run, size_at


@get(f"{API}/runs", lists.RunPage, lists.RunListQuery, cacheable=True)
def list_runs(
    min_size: int, cursor: str | None, limit: int, sort: str = "newest", **wanted: str
) -> Json:
    """Runs, by default the latest to be ingested first."""
    with projected(min_size) as view:
        return runs.list_runs(view, RunFilter(**wanted), cursor, limit, sort)


@get(f"{API}/search", lists.GroupPage, lists.SearchQuery, cacheable=True)
def search_runs(
    min_size: int, cursor: str | None, limit: int, sort: str = "relevance", **wanted: str
) -> Json:
    """The matching runs, grouped by cohort, each with its best matches."""
    with projected(min_size) as view:
        return runs.group_runs(view, RunFilter(**wanted), cursor, limit, sort)


@get(f"{API}/runs/<path:run>", schemas.RunState, schemas.RunQuery, cacheable=True)
def show_run(run: str, min_size: int, at: str | None = None) -> Json:
    """A run's state, now or in the past."""
    if at is None:
        return about_run(run, min_size, states.run_state)
    with projected(min_size) as view:
        _, digest = resolve_run(view, run)
        return states.past_state(view.at(size_at(view, at)), digest)


@get(f"{API}/runs/<path:run>/trail", Trail, TrailQuery, cacheable=True)
def show_trail(
    run: str, min_size: int, cursor: str | None, limit: int, at: str | None = None
) -> Json:
    """Every event that bears on a run, oldest first."""

    def read(view: LogView, digest: str) -> Json:
        return events.trail(view.at(size_at(view, at)) if at else view, digest, cursor, limit)

    return about_run(run, min_size, read)


@get(f"{API}/runs/<path:run>/attestations", schemas.NotePage, PageQuery, cacheable=True)
def list_notes(run: str, min_size: int, cursor: str | None, limit: int) -> Json:
    """A run's attestations and reports, newest first, withdrawn and hidden ones too."""
    with projected(min_size) as view:
        return notes.list_notes(view, resolve_run(view, run)[1], cursor, limit)


@get(f"{API}/runs/<path:run>/preview", schemas.Preview, schemas.PreviewQuery)
def preview_correction(run: str, min_size: int, correction: str, by: str | None = None) -> Json:
    """The ranks that a correction would change.

    It is unsigned, so that a preview never hands the server a correction that it could append.
    """
    with projected(min_size) as view:
        more = {"by": resolve_run(view, by)[1]} if by else {}
        ranks = cohorts.preview_correction(view, correction, resolve_run(view, run)[1], **more)
        return {"ranks": ranks, "dryRun": True}


@get(f"{API}/cohorts/<comparison_key>", lists.Cohort, PageQuery, cacheable=True)
def show_cohort(comparison_key: str, min_size: int, cursor: str | None, limit: int) -> Json:
    """A cohort's ranking: best first, then the runs that do not rank."""
    with projected(min_size) as view:
        return cohorts.cohort_ranking(view, comparison_key, cursor, limit)


@get(f"{API}/records", lists.RecordPage, lists.RecordsQuery, cacheable=True)
def list_records(min_size: int, cursor: str | None, limit: int, cohort: str | None = None) -> Json:
    """The history of records, latest first."""
    with projected(min_size) as view:
        return cohorts.list_records(view, cohort, cursor, limit)


@get(f"{API}/findings", lists.FindingPage, lists.RunFilterQuery, cacheable=True)
def sum_findings(min_size: int, **wanted: str) -> Json:
    """How many runs have each finding."""
    with projected(min_size) as view:
        return runs.sum_findings(view, RunFilter(**wanted))


@get(f"{API}/export", "application/jsonl text/csv", lists.ExportQuery)
def export_runs(min_size: int, format: str, **wanted: str) -> Response:
    """Runs as JSONL manifests that ingest again, or as CSV."""
    write = export.export_csv if format == "csv" else export.export_manifests
    run_filter = RunFilter(**wanted)
    headers = {"Content-Disposition": f"attachment; filename=runs.{format}"}
    with projected(min_size) as view:
        run_filter.keys(view)  # errors so far can still become a problem document
        headers["ETag"] = f'W/"{view.root_at(view.size).hex()[:32]}"'
    content = service().exports.paced(write(service().ledger, view.size, run_filter))
    return Response(
        content,
        mimetype="text/csv" if format == "csv" else "application/jsonl",
        headers=headers,
    )
