"""A run as lists and its own route show it: its state, with names, findings and its rank."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import asdict

from ledger.events import AnyEvent
from ledger.events.corrections import Correction, RunSuperseded, corrections_of
from ledger.events.submissions import SubmissionDeclined
from ledger.log.view import LogView
from ledger.manifests import display
from ledger.projections.description import Description
from ledger.queries.rerun_summary import reruns_in_state
from ledger.runs.credit import Credit
from ledger.runs.findings import Finding
from ledger.runs.findings.catalogue import finding
from ledger.runs.rerunnable import Rerunnable, rerunnable
from ledger.runs.run import Run
from ledger.runs.state import EventMark, Reply, RunState, run_state

Json = dict[str, Any]


class NamedPart(Reply, frozen=True):
    digest: str | None
    name: str | None


class CorrectionMark(EventMark, frozen=True):
    reason: str | None = None


class CohortSize(Reply, frozen=True):
    size: int
    ranked: int
    leader: str | None


class RunSummary(RunState, frozen=True):
    title: str | None
    example: bool
    metrics: Json | None
    hardware: str | None
    workload: NamedPart
    implementation: NamedPart
    operation: NamedPart
    protocol: NamedPart
    environment: NamedPart
    setup: str | None
    credit: Credit
    rerun: Rerunnable
    kits: list[Json]
    reruns: list[Json]
    rerun_of: Json | None
    retraction: CorrectionMark | None
    dispute: CorrectionMark | None
    supersession: CorrectionMark | None
    declined_for: str | None  # a maintainer's reason
    supersedes: list[str]
    missing: list[str]
    findings: list[Finding]
    rank: int | None
    cohort: CohortSize | None


class Standing(NamedTuple):
    """What depends on other runs."""

    rank: int | None
    cohort: CohortSize | None
    codes: Iterable[str]  # of findings


def summarise(view: LogView, one: Description, standing: Standing) -> RunSummary:
    run, own, corrections = one.run, one.manifests.get("run"), one.run.corrections
    rerun, reruns = rerunnable(run, view), reruns_in_state(view, run)
    further = set(standing.codes) - {found.code for found in one.findings}

    def named(part: str) -> NamedPart:
        return NamedPart(one.parts.get(part), one.names.get(part))

    return RunSummary(
        **asdict(run_state(run)),
        title=one.title,
        example=bool(own and own.metadata.get("labels", {}).get("example")),
        metrics=own.spec.get("sourceNative", {}).get("metrics") if own else None,
        hardware=rerun.hardware,
        workload=named("workload"),
        implementation=named("implementation"),
        operation=named("operation"),
        protocol=named("protocol"),
        environment=named("environment"),
        setup=display.setup_label(one.manifests.get("protocol"), one.manifests.get("environment")),
        credit=one.credit,
        rerun=rerun,
        kits=reruns["kits"],
        reruns=reruns["reruns"],
        rerun_of=reruns["rerunOf"],
        retraction=_correction(view, corrections.retraction),
        dispute=_correction(view, corrections.dispute),
        supersession=_correction(view, corrections.supersession),
        declined_for=_declined_for(view, run),
        supersedes=_supersedes(view, run),
        missing=one.missing,
        findings=[*one.findings, *map(finding, sorted(further))],
        rank=standing.rank,
        cohort=standing.cohort,
    )


def _correction(view: LogView, event: AnyEvent | None) -> CorrectionMark | None:
    if event is None:
        return None
    body = event.body  # a correction, or the result that opened a dispute
    reason = view.text(body.reason) if isinstance(body, Correction) else body.summary()
    return CorrectionMark(event.index, event.time, event.actor, reason)


def _declined_for(view: LogView, run: Run) -> str | None:
    decision = run.submission.decision if run.submission else None
    return (
        view.text(decision.body.reason)
        if decision and isinstance(decision.body, SubmissionDeclined)
        else None
    )


def _supersedes(view: LogView, run: Run) -> list[str]:
    named = {e.body.run for e in run.recorded.events if isinstance(e.body, RunSuperseded)}
    return sorted(old for old in named if corrections_of(view, old).superseded_by == run.digest)
