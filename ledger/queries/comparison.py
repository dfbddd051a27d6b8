"""Compares a few runs, or one run at two sizes of the log."""

from collections.abc import Sequence
from math import isfinite

from ledger.errors import Refused
from ledger.events import streams
from ledger.log.view import LogView
from ledger.projections.description import describe_runs
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run
from ledger.queries.states import states_by_key
from ledger.runs.comparison import MAX_RUNS, MIN_RUNS, obstacles


def compare_runs(view: LogView, references: Sequence[str]) -> Json:
    """Each reference may itself be several, joined by commas."""
    named = [name.strip() for group in references for name in group.split(",") if name.strip()]
    if len(named) > MAX_RUNS:
        raise _wrong_count(len(named))
    chosen = dict(resolve_run(view, name) for name in named)
    if len(chosen) < MIN_RUNS:
        raise _wrong_count(len(chosen))
    states = list(states_by_key(view, list(chosen)).values())
    manifests = [
        {part: manifest.document for part, manifest in run.manifests.items()}
        for run in describe_runs(view, list(chosen.values()))
    ]
    found = obstacles(states, manifests)
    return {
        "runs": states,
        "comparable": not found,
        "obstacles": found,
        "ratios": [None] * len(states) if found else _ratios(states),
        "asOf": view.size,
    }


def _ratios(states: Sequence[Json]) -> list[float | None]:
    """To the best of these runs. One that does not rank takes no part."""
    values = [state["primary"]["value"] if state["rank"] else None for state in states]
    best = min((value for value in values if value is not None), default=0)
    return [
        value / best if value and best > 0 and isfinite(value / best) else None for value in values
    ]


def _wrong_count(count: int) -> Refused:
    return Refused(f"A comparison takes {MIN_RUNS} to {MAX_RUNS} different runs, not {count}.")


def changes_between(view: LogView, then: Json, now: Json) -> Json:
    """`then` and `now` are states of one run, and `view` is of the later one's size."""
    before, after = _compared(then), _compared(now)
    changes = [
        {"what": what, "then": before[what], "now": after[what]}
        for what in before
        if before[what] != after[what]
    ]
    own = (streams.manifest(now["digest"]), streams.notes(now["digest"]))
    later = sum(index >= then["asOf"] for stream in own for index in view.indices(stream))
    return {
        "digest": now["digest"],
        "since": then["asOf"],
        "changed": bool(changes or later),
        "changes": changes,
        "laterEvents": later,
        "asOf": now["asOf"],
    }


def _compared(state: Json) -> dict[str, str]:
    return {
        "retracted": "yes" if state["retracted"] else "no",
        "disputed": "yes" if state["disputed"] else "no",
        "superseded by": state["supersededBy"] or "none",
        "evidence level": state["evidence"]["level"],
        "rank": str(state["rank"] or "none"),
        "findings": ", ".join(sorted(found["code"] for found in state["findings"])) or "none",
        "notes": str(sum(state["noteCounts"].values())),
    }
