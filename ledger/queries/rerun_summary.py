"""A run's kits and reruns as people read them."""

from typing import Any

import msgspec

from ledger.events import AnyEvent
from ledger.events.kits import AttachedKit
from ledger.events.requests import QuietRequest, Request, RunRequests, of_run
from ledger.events.reruns import RerunScheduled
from ledger.log.view import LogView
from ledger.runs.run import RerunResult, Run
from ledger.verdicts.verdict import MARGINS, VERDICT_VERSION

Json = dict[str, Any]

RERUNS_IN_STATE = 50
QUIET_EVENTS_IN_STATE = 20

_NO_RESULT: Json = {
    "verdict": None,
    "reasons": [],
    "void": False,
    **dict.fromkeys(("operator", "device", "measuredNs", "tolerance", "sandboxed")),
    **dict.fromkeys(("samples", "log", "result", "verdictVersion", "sandbox", "harness")),
}


def reruns_in_state(view: LogView, run: Run) -> Json:
    claim, latest = run.result_of, []
    if run.kits or run.reruns:
        requests = RunRequests(view, run.recorded.events, run.reruns)
        # Few enough that a flood of them cannot push the results out.
        quiet = view.events(view.indices(of_run(run.digest))[-QUIET_EVENTS_IN_STATE:])
        ids = {*run.reruns, *(e.index for e in quiet if isinstance(e.body, QuietRequest))}
        latest = [requests.follow(id) for id in sorted(ids)[-RERUNS_IN_STATE:]]
    return {
        "kits": [_kit(run, attached) for attached in run.kits.values()],
        "reruns": [describe_rerun(view, run, request) for request in latest],
        "rerunOf": claim and {"run": claim.run, "id": claim.rerun},
    }


def describe_rerun(view: LogView, run: Run, request: Request) -> Json:
    job, asked = request.job, request.event.body
    last = job.attempts[-1] if job and job.attempts else None
    result = next((result for result in run.results if result.event == request.ending), None)
    latest = request.ending or (last and last.ending)
    said = latest.body if latest else None
    described = {
        "id": request.id,
        "run": run.digest,
        "state": request.state,
        "requested": _mark(request.event),
        "rule": asked.rule if isinstance(asked, RerunScheduled) else None,
        "sharedWith": job.id if job and job.id != request.id else None,
        "ended": _mark(request.ending),
        "attempts": len(job.attempts) if job else 0,
        "runner": last.lease.body.runner if last and request.state != "requested" else None,
        "kit": last and last.lease.body.kit.digest,
        "claimedNs": run.claimed_ns,
        "detail": None,
    }
    if result:
        detail = view.text(result.body.reason) if result.body.reason else None
        return described | _of_result(result) | {"detail": detail}
    if said:
        reasons = map(view.text, said.texts())
        described["detail"] = ": ".join(filter(None, [said.summary(), *reasons]))
    return described | _NO_RESULT


def _of_result(result: RerunResult) -> Json:
    body, judgement = result.body, result.judgement
    fastest, slowest = MARGINS[body.outcome.device.kind].agreeing(body.claim.latency_ns)
    return {
        "verdict": judgement.verdict,
        "reasons": list(judgement.reasons),
        "verdictVersion": VERDICT_VERSION,
        "void": result.void,
        "operator": result.operator,
        "device": msgspec.to_builtins(body.outcome.device),
        "measuredNs": judgement.measured_ns,
        "tolerance": {"fastest": fastest, "slowest": slowest},
        "sandboxed": body.outcome.sandboxed,
        "sandbox": getattr(body.outcome, "sandbox", None),
        "harness": body.outcome.harness,
        "samples": body.samples,
        "log": body.log,
        "result": body.own_run,
    }


def _kit(run: Run, attached: AttachedKit) -> Json:
    described: Json = msgspec.to_builtins(attached.kit)
    approvals = (r.problem_approval for r in run.results if r.body.kit == attached.kit)
    return described | {
        "inUse": attached.kit == run.kit,
        "given": _mark(attached.event),
        "approved": _mark(attached.approval) if attached.approved else None,
        "problemApproved": _mark(next(filter(None, approvals), None)),
        "rejected": _mark(attached.rejection),
    }


def _mark(event: AnyEvent | None) -> Json | None:
    return {"index": event.index, "time": event.time, "actor": event.actor} if event else None
