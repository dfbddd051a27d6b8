"""The page of one run."""

from typing import get_args

from flask import Response

from api.context import projected, service
from api.pages.formats import FINGERPRINT
from api.pages.plots import rerun_plot
from api.pages.rendering import page, render
from api.routes.browsing import citation_of
from api.schemas.common import parameter
from api.schemas.runs import RunQuery
from ledger.events.notes import AttestationType
from ledger.log.view import LogView
from ledger.queries import comparison, details, events, keys, reruns, runs, states
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run, size_at
from ledger.runs.evidence import LEVELS

EVENTS_SHOWN = 100
RERUNS_PLOTTED = 4


class RunPageQuery(RunQuery):
    cursor = parameter("Where the timeline resumes.")


@page("/runs/<path:run>", RunPageQuery)
def run_page(run: str, min_size: int, at: str | None = None, cursor: str | None = None) -> Response:
    """A run, now or in the past, with its evidence and history."""
    with projected(min_size) as now:
        key, digest = resolve_run(now, run)
        view, state, changed = now, states.run_state(now, digest), None
        current = state
        if at:
            view = now.at(size_at(now, at))
            state = states.past_state(view, digest)
            changed = comparison.changes_between(now, state, current)
        shown: Json = {
            "run": state,
            "current": current,
            "changed": changed,
            "details": details.run_details(view, digest),
            "trail": events.trail(view, digest, cursor, EVENTS_SHOWN),
            "as_of": view.event(view.size - 1).time if at else None,
            "signers": keys.signers(now, _keys_named(state) | _keys_named(current)),
            "listed": runs.is_listed(now, key),
            "reruns": _latest_reruns(view, state),
            "citation": citation_of(view, state),
            "origin": view.authority.origin,
        }
    return render("run/page.html", levels=LEVELS, note_types=get_args(AttestationType), **shown)


@page("/runs/<path:run>/badge.svg", RunQuery, "image/svg+xml")
def run_badge(run: str, min_size: int, at: str | None = None) -> Response:
    """A badge of a run's evidence level, or of whatever outweighs that."""
    with projected(min_size) as view:
        key, digest = resolve_run(view, run)
        if at:
            state = states.past_state(view.at(size_at(view, at)), digest)
        else:
            state = states.states_by_key(view, [key])[key]
    return render("badge.svg", mimetype="image/svg+xml", run=state)


def _keys_named(state: Json) -> set[str]:
    marks = (state[name] for name in ("ingested", "retraction", "dispute", "supersession"))
    reasons = " ".join(state["evidence"]["reasons"])
    return {mark["actor"] for mark in marks if mark} | {
        found[0] for found in FINGERPRINT.finditer(reasons)
    }


def _latest_reruns(view: LogView, state: Json) -> list[tuple[Json, Json | None]]:
    """Newest first, each with its plot."""
    ledger = service().ledger
    latest = [
        reruns.rerun_in_full(view, ledger.settings, ledger.log.clock(), rerun["id"])
        for rerun in state["reruns"][::-1][:RERUNS_PLOTTED]
    ]
    return [(rerun, rerun_plot(rerun)) for rerun in latest]
