"""The evidence policy: one pure function, shared by the projection and the verifier."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, get_args

from ledger.encoding.structs import StrictStruct
from ledger.manifests.display import source_name
from ledger.runs.credit import publisher_of
from ledger.runs.run import RerunResult, Run

# Raise it with any change here or to the verdict. Projections then rebuild by themselves.
POLICY_VERSION = 2

Level = Literal["reported", "reproducible", "verified", "replicated"]
LEVELS: tuple[Level, ...] = get_args(Level)

_LATEST_EXPLAINED = 5


class Evidence(StrictStruct, frozen=True):
    level: Level
    reasons: tuple[str, ...]
    next: tuple[str, ...]  # what would raise the level
    policy: int


def level_of(run: Run) -> Level:
    if deciding := _deciding(run):
        return "replicated" if len(deciding) > 1 else "verified"
    return "reported" if any(_gaps(run)) else "reproducible"


def _confirming(run: Run) -> list[RerunResult]:
    return [r for r in run.results if not r.void and r.judgement.verdict == "confirmed"]


def _deciding(run: Run) -> Sequence[RerunResult]:
    """Two independent confirmations that count, or else the first, or none."""
    approved = [] if run.corrections.contradictions else [r for r in _confirming(run) if r.approval]
    return next((pair for pair in combinations(approved, 2) if _independent(*pair)), approved[:1])


def evidence(run: Run) -> Evidence:
    confirming, deciding, reasons = _confirming(run), _deciding(run), [_origin(run)]
    approved = [r for r in confirming if r.approval]
    if deciding:
        wanted = [] if len(deciding) > 1 else [_to_replicate(approved)]
    else:
        gaps = list(_gaps(run))
        reasons += [gap for gap, _ in gaps] or ["Its source code and raw evidence are named."]
        wanted = [remedy for _, remedy in gaps] + list(_to_verify(run, confirming, approved))
        if not run.results and not gaps and not run.result_of:
            reasons[-1] += " No controlled rerun confirms it."
    explained = {result.id for result in (*deciding, *run.results[-_LATEST_EXPLAINED:])}
    reasons += [_explanation(run, result) for result in run.results if result.id in explained]
    reasons += dict.fromkeys(filter(None, map(_approval, deciding)))
    return Evidence(level_of(run), tuple(reasons), tuple(wanted), POLICY_VERSION)


def _approval(result: RerunResult) -> str | None:
    if (event := result.approval) is None:
        return None
    who, when = f"Maintainer {event.actor}", f"at index {event.index}"
    if event is result.problem_approval:
        return f"{who} approved the problem, {when}. Nobody has read the kernel for this level."
    return f"{who} approved the kit and its reference, {when}."


def _independent(one: RerunResult, other: RerunResult) -> bool:
    """A runner with no named operator could be anybody's."""
    operators = {" ".join((r.operator or "").casefold().split()) for r in (one, other)}
    return (
        len(operators - {""}) == 2
        and one.holder != other.holder
        and one.body.outcome.device.id != other.body.outcome.device.id
    )


def _origin(run: Run) -> str:
    if result := run.result_of:
        return f"Measured by a runner, as rerun {result.rerun} of run {result.run[7:19]}."
    if run.submission:
        return f"Submitted by its author, {run.submission.author}."
    publisher = publisher_of(run.recorded.source)
    return f"Reported by {source_name(publisher) if publisher else 'its ingester'}."


def _gaps(run: Run) -> Iterator[tuple[str, str]]:
    """What keeps a run from `reproducible`, each with its remedy."""
    if run.implementation is None:
        yield (
            "Its implementation manifest is not in the ledger, so no source is known.",
            "Ingest the implementation manifest that the run names.",
        )
    elif not run.implementation.source_available:
        yield (
            "The implementation names no source code.",
            "Publish a run whose implementation names its repository or source.",
        )
    if not run.facts.raw_evidence:
        yield (
            "The run names no raw samples or logs.",
            "Publish a run that names its raw samples or logs.",
        )


def _to_verify(
    run: Run, confirming: list[RerunResult], approved: list[RerunResult]
) -> Iterator[str]:
    if run.result_of:
        return
    if run.corrections.contradictions:
        yield "A maintainer's resolution of the dispute that a contradicting rerun opened."
    is_problem_approved = run.submission and run.submission.problem_approved
    if run.attached and not (run.attached.approved or approved or is_problem_approved):
        advice = "A maintainer's approval of the kit and its reference code: `kledger kit approve`."
        if run.attached.original:
            advice += " Or of its problem: `kledger problem approve`."
        yield advice
    if not approved and not any(result.body.kit == run.kit for result in confirming):
        yield "A controlled rerun on the same hardware product that agrees with the claim."


def _to_replicate(approved: list[RerunResult]) -> str:
    if any(result.operator for result in approved):
        return "A confirming rerun by another operator's runner, on another device."
    return "Confirming reruns on two devices, by runners whose grants name different operators."


def _explanation(run: Run, result: RerunResult) -> str:
    judgement, kit = result.judgement, result.attached
    by = result.operator or result.event.actor
    said = f"Rerun {result.id}, by {by}, ended {judgement.verdict.replace('_', ' ')}"
    if result.void:
        return f"{said}, but does not count: it rests on a stolen key."
    contradicts = judgement.verdict == "contradicted"
    weighs = kit and (kit.can_contradict if contradicts else result.approval)
    if not weighs and (contradicts or judgement.verdict == "confirmed"):
        fate = "was rejected" if kit and kit.rejection else "lacks a maintainer's approval"
        said += f", but its kit {fate}"
    elif contradicts and result.event not in run.corrections.contradictions:
        said += ", but a maintainer resolved that"
    return " ".join([f"{said}.", *judgement.reasons])
