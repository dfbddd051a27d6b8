"""What a follower wants to hear of: the whole ledger's news, or a run's, cohort's or author's."""

from collections.abc import Iterator
from typing import Any

import msgspec
import sqlalchemy as sa

from ledger.errors import Refused
from ledger.events import BODIES, AnyEvent, Body, streams
from ledger.events.corrections import (
    DisputeOpened,
    DisputeResolved,
    RunReinstated,
    RunRetracted,
    RunSuperseded,
)
from ledger.events.notes import Note
from ledger.events.results import RerunCompleted
from ledger.events.sources import SourceChanged
from ledger.log.tables import event_keys, events
from ledger.log.view import LogView
from ledger.manifests.display import format_primary, run_name
from ledger.manifests.facts import Primary
from ledger.projections.tables import members, records, runs
from ledger.queries.catalogue import show_person
from ledger.queries.cohorts import resolve_cohort
from ledger.queries.filters import RunFilter
from ledger.queries.notes import describe_notes
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run
from ledger.queries.states import states_by_key
from ledger.runs.assessment import assess, cautions

OF_EACH_KIND = 30  # so that one large ingestion's records do not crowd out a retraction

_CORRECTIONS: dict[type[Body], str] = {
    RunRetracted: "Retracted",
    RunReinstated: "Reinstated",
    RunSuperseded: "Superseded",
    DisputeOpened: "Disputed",
    DisputeResolved: "Dispute resolved",
}
_BODIES_OF_KIND: dict[str, tuple[type[Body], ...]] = {
    "retraction": (RunRetracted, RunReinstated),
    "verdict": (RerunCompleted,),
    "dispute": (DisputeOpened, DisputeResolved),
    "supersession": (RunSuperseded,),
    "source": (SourceChanged,),
    "note": (Note,),
}
KINDS = ("record", "run", *_BODIES_OF_KIND)
_TOO_FREQUENT = ("run", "note")  # for the whole ledger's news, unless they are asked for

Keys = sa.Select[int]


def latest_news(view: LogView, kind: str | None = None, **subject: str) -> Json:
    """Newest first, by when the ledger learnt of each.

    `subject` is at most one of `run`, `cohort`, `author` and `project`.
    """
    about, keys = _subject(view, subject)
    usual = [one for one in KINDS if keys is not None or one not in _TOO_FREQUENT]
    items: list[Json] = []
    for one in [kind] if kind else usual:
        if one == "record":
            items += _records(view, keys)
        elif one == "run":
            items += _new_runs(view, keys, set() if kind else {item["run"] for item in items})
        else:
            items += _events(view, one, keys)
    items.sort(key=lambda item: -item["index"])
    return {"about": about, "items": items, "next": None, "asOf": view.size}


def _subject(view: LogView, subject: dict[str, str]) -> tuple[Json | None, Keys | None]:
    if not subject:
        return None, None
    if len(subject) > 1:
        raise Refused(f"A feed follows one thing. Give only one of {' and '.join(subject)}.")
    ((kind, reference),) = subject.items()
    if kind == "run":
        key, name = resolve_run(view, reference)
        keys = sa.select(runs.c.run).where(runs.c.run == key)
        title = run_name(states_by_key(view, [key])[key])
    elif kind == "cohort":
        cohort = resolve_cohort(view, reference)
        name, first = cohort.cohort, states_by_key(view, [cohort.first])[cohort.first]
        keys = sa.select(members.c.run).where(members.c.cohort == name)
        title = _setting(first, first["operation"]["name"])
    else:
        person = show_person(view, kind, reference)
        name, title = person["key"], person["name"]
        keys = RunFilter(**{kind: name}).keys(view)
    return {"kind": kind, "key": name, "name": title}, keys


def _records(view: LogView, keys: Keys | None) -> Iterator[Json]:
    """Not the first run here of a cohort in which its source knows of faster ones."""
    query = sa.select(*records.c["run", "previous"]).join(runs, runs.c.run == records.c.run)
    query = query.where(sa.func.coalesce(runs.c.source_rank, 1) <= 1)
    if keys is not None:  # a record of theirs, or one that beat theirs
        query = query.where(records.c.run.in_(keys) | records.c.previous.in_(keys))
    rows = view.connection.execute(query.order_by(records.c.run.desc()).limit(OF_EACH_KIND)).all()
    states = states_by_key(view, list({key for row in rows for key in row if key is not None}))
    for key, previous in rows:
        run = states[key]
        beaten = f"It beats {_result(states[previous])}." if previous else "It is the first here."
        detail = f"{_setting(run)}. {beaten} {assess(run).sentence}"
        yield _item("record", key, run["ingested"]["time"], run, _headline("Record", run), detail)


def _new_runs(view: LogView, keys: Keys | None, announced: set[str]) -> Iterator[Json]:
    keys = RunFilter().keys(view) if keys is None else keys
    latest = keys.order_by(keys.selected_columns[0].desc()).limit(OF_EACH_KIND)
    for key, run in states_by_key(view, view.connection.scalars(latest).all()).items():
        if run["digest"] not in announced:
            detail = f"{_setting(run)}. {assess(run).sentence}"
            yield _item("run", key, run["ingested"]["time"], run, _headline("New", run), detail)


def _events(view: LogView, kind: str, keys: Keys | None) -> Iterator[Json]:
    types = [body.TYPE for body in BODIES if issubclass(body, _BODIES_OF_KIND[kind])]
    query = sa.select(events.c.idx).where(events.c.type.in_(types), events.c.idx < view.size)
    if keys is not None:
        stream = streams.notes("") if kind == "note" else streams.manifest("")
        names = sa.select(stream + runs.c.digest).where(runs.c.run.in_(keys.correlate(None)))
        query = query.where(
            events.c.idx.in_(sa.select(event_keys.c.idx).where(event_keys.c.key.in_(names)))
        )
    latest = view.connection.scalars(query.order_by(events.c.idx.desc()).limit(OF_EACH_KIND)).all()
    for event in view.events(latest):
        body: Any = event.body
        own = sa.select(*runs.c["run", "listed"]).where(runs.c.digest == body.run)
        key, listed = view.connection.execute(own).one()
        wanted = (listed or keys is not None) and not event.is_void(view.authority)
        if wanted and (said := _said(view, event)):
            yield _item(kind, event.index, event.time, states_by_key(view, [key])[key], *said)


def _said(view: LogView, event: AnyEvent) -> tuple[str, str] | None:
    """An entry's heading and text. None for a note that was withdrawn, hidden or erased."""
    body: Any = event.body
    if isinstance(body, RerunCompleted):
        return _capitalised(body.judgement.verdict), " ".join(body.judgement.reasons)
    if isinstance(body, SourceChanged):
        return f"{_capitalised(body.change.kind)} at its source", (
            f"The source {body.source} {body.change.describe()}."
        )
    if isinstance(body, Note):
        (note,) = describe_notes(view, [event])
        is_shown = note["status"] == "standing" and note["note"]
        return (f"Note, {note['type'].replace('_', ' ')}", note["note"]) if is_shown else None
    return _CORRECTIONS[type(body)], view.text(body.reason) or "The reason was erased."


def _item(kind: str, index: int, time: str, run: Json, what: str, detail: str) -> Json:
    return {
        "kind": kind,
        "index": index,
        "time": time,
        "run": run["digest"],
        "title": f"{what}: {run['title'] or 'an erased run'}",
        "detail": detail,
    }


def _headline(what: str, run: Json) -> str:
    marks = "; ".join(caution.text for caution in cautions(run) if caution.tone == "bad")
    return f"{what}, {_result(run)}" + (f" ({marks})" if marks else "")


def _setting(run: Json, *first: str | None) -> str:
    names = (*first, run["workload"]["name"], run["hardware"] or "unknown hardware")
    return ", ".join(filter(None, names))


def _result(run: Json) -> str:
    return format_primary(msgspec.convert(run["primary"], Primary) if run["primary"] else None)


def _capitalised(code: str) -> str:
    return code.replace("_", " ").capitalize()
