"""What surrounds runs: details, citations, comparisons, counts and serving runs."""

from datetime import UTC, datetime

from flask import request

from api.context import projected
from api.routing import API, get
from api.schemas import browsing as schemas
from api.schemas.common import ReadQuery
from api.schemas.runs import RunQuery
from ledger.log.view import LogView
from ledger.queries import comparison, details, news, overview, serving, states
from ledger.queries.keys import signers
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run, size_at
from ledger.runs.citation import cite


@get(f"{API}/overview", schemas.Overview, ReadQuery, cacheable=True)
def show_overview(min_size: int) -> Json:
    """How many runs there are, by level, source and hardware."""
    with projected(min_size) as view:
        return overview.overview(view)


@get(f"{API}/runs/<path:run>/details", schemas.RunDetails, RunQuery, cacheable=True)
def show_details(run: str, min_size: int, at: str | None = None) -> Json:
    """A run's operation, workload and implementation manifests, and its artifacts."""
    with projected(min_size) as view:
        _, digest = resolve_run(view, run)
        return details.run_details(view.at(size_at(view, at)) if at else view, digest)


@get(f"{API}/runs/<path:run>/kits", schemas.KitPage, ReadQuery, cacheable=True)
def list_kits(run: str, min_size: int) -> Json:
    """The kits that a run was given, and who approved or rejected each."""
    with projected(min_size) as view:
        (state,) = states.states_by_key(view, [resolve_run(view, run)[0]]).values()
        return {"items": state["kits"], "next": None, "asOf": view.size}


@get(f"{API}/runs/<path:run>/citation", schemas.Citation, RunQuery)
def show_citation(run: str, min_size: int, at: str | None = None) -> Json:
    """How to cite a run, as text and as BibTeX."""
    with projected(min_size) as view:
        _, digest = resolve_run(view, run)
        if at is None:
            return citation_of(view, states.run_state(view, digest))
        return citation_of(view, states.past_state(view.at(size_at(view, at)), digest))


@get(f"{API}/runs/<path:run>/changes", schemas.Changes, schemas.ChangesQuery, cacheable=True)
def show_changes(run: str, min_size: int, since: str) -> Json:
    """How a run's state has changed since it was cited."""
    with projected(min_size) as view:
        _, digest = resolve_run(view, run)
        then = states.past_state(view.at(size_at(view, since)), digest)
        return comparison.changes_between(view, then, states.run_state(view, digest))


@get(f"{API}/compare", schemas.Comparison, schemas.ComparisonQuery, cacheable=True)
def compare_runs(min_size: int, run: list[str]) -> Json:
    """Two to eight runs side by side, with whatever makes them incomparable."""
    with projected(min_size) as view:
        return comparison.compare_runs(view, run)


@get(f"{API}/news", schemas.News, schemas.NewsQuery, cacheable=True)
def list_news(min_size: int, kind: str | None = None, **subject: str) -> Json:
    """The latest records, verdicts and corrections, of all runs or of one subject."""
    with projected(min_size) as view:
        return news.latest_news(view, kind, **subject)


@get(f"{API}/serving-runs", schemas.ServingPage, schemas.ServingQuery, cacheable=True)
def list_serving_runs(min_size: int, cursor: str | None, limit: int, q: str | None = None) -> Json:
    """Whole-model serving runs, the latest to be ingested first."""
    with projected(min_size) as view:
        return serving.list_serving_runs(view, q, cursor, limit)


@get(f"{API}/serving-runs/<digest>", schemas.ServingRun, ReadQuery, cacheable=True)
def show_serving_run(digest: str, min_size: int) -> Json:
    """A serving run, with the manifests that it names."""
    with projected(min_size) as view:
        return serving.serving_run(view, digest)


def citation_of(view: LogView, state: Json) -> Json:
    # Not url_for: an embedded application has no pages.
    permalink = f"{request.url_root}runs/{state['digest'][7:]}?at={state['asOf']}"
    actor = state["ingested"]["actor"]
    signer = signers(view, [actor])[actor]["name"]
    return cite(state, view.authority.origin, permalink, datetime.now(UTC).date(), signer)
