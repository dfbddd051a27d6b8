"""The order of the queue: one job for each run, and the requesters take turns."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ledger.events import AnyEvent, streams
from ledger.events.authority import Role
from ledger.events.requests import Request, RunRequests, is_public
from ledger.events.reruns import Rerun, RerunLeased, RerunScheduled
from ledger.events.rules import rules_in_force
from ledger.events.submission_state import Submission, fold_submission
from ledger.log.view import LogView
from ledger.runs.run import Run
from ledger.scheduling.matching import Matcher
from ledger.scheduling.presence import Runner
from ledger.scheduling.queue import open_requests, recent_leases
from ledger.scheduling.rules import is_covered
from ledger.settings import Settings

# Of a run's quiet requests, how many are looked at for whose turn the job takes.
_QUIET_CONSIDERED = 25


class Turn(NamedTuple):
    """The one job that a run's waiting requests share."""

    requests: RunRequests
    lead: Request  # whose id the job's lease names
    is_public: bool  # only keys without a role want it
    requesters: frozenset[str]
    held_for: str | None  # what keeps it from any runner

    @property
    def rerun(self) -> Rerun:
        lead = self.lead
        return self.requests.reruns.get(lead.id) or Rerun(lead.run, lead.event)


def turns(view: LogView, settings: Settings, now: datetime) -> list[Turn]:
    """The jobs that wait, next first. Those that are held come last."""
    every = [
        turn_of(view, settings, requests, waiting)
        for requests, waiting in open_requests(view, _QUIET_CONSIDERED)
        if not requests.leased
    ]
    every.sort(key=lambda turn: turn.lead.id)
    ready = [turn for turn in every if not turn.held_for]
    served = _last_served(view, now) if len(ready) > 1 else {}
    backlog, order = Counter[str](), {}
    for turn in ready:
        # Each requester's first job comes before anybody's second. The longest unserved leads.
        order[turn.lead.id] = min((backlog[who], served.get(who, -1)) for who in turn.requesters)
        backlog.update(turn.requesters)
    ready.sort(key=lambda turn: order[turn.lead.id])
    return ready + [turn for turn in every if turn.held_for]


def turn_of(
    view: LogView, settings: Settings, requests: RunRequests, waiting: Sequence[Request]
) -> Turn:
    """`waiting` are open requests for one run, oldest first."""
    submission = fold_submission(requests.events, view)
    holds = {r.id: _hold(view, settings, requests, submission, r.event) for r in waiting}
    free = [request for request in waiting if not holds[request.id]] or waiting[-1:]
    # A job that has had an attempt goes on. Else a role holder's spares the public's leases.
    lead = min(free, key=lambda request: (not _attempts(request), _is_public(view, request)))
    return Turn(
        requests,
        lead,
        all(_is_public(view, request) for request in free),
        frozenset(_requester(view, request.event) for request in free),
        holds[lead.id],
    )


def _hold(
    view: LogView,
    settings: Settings,
    requests: RunRequests,
    submission: Submission | None,
    request: AnyEvent,
) -> str | None:
    """What this request waits for before any runner may have it."""
    if isinstance(body := request.body, RerunScheduled):
        if body.rule not in rules_in_force(view):
            return f"the standing rule for {body.rule}, which was turned off"
        if not is_covered(body.rule, submission):
            return "a maintainer to approve the problem again, or to accept the submission"
        return None
    if view.authority.holds(request.actor, Role.MAINTAINER, request.index):
        return None
    if submission and submission.state != "accepted":
        is_ruled = "submissions" in rules_in_force(view) and is_covered("submissions", submission)
        if not is_ruled:
            return "a maintainer to accept the submission, or to ask for its rerun"
    if is_public(request, view.authority):
        limit = settings.public_leases_per_run
        if sum(len(job.attempts) for job in _public_jobs(view, requests)) >= limit:
            return "a maintainer to ask for it: keys without a role have used up their leases"
    return None


def _public_jobs(view: LogView, requests: RunRequests) -> list[Rerun]:
    return [job for job in requests.jobs if is_public(view.event(job.id), view.authority)]


def _is_public(view: LogView, request: Request) -> bool:
    return is_public(request.event, view.authority)


def _attempts(request: Request) -> int:
    return len(request.job.attempts) if request.job else 0


def _requester(view: LogView, request: AnyEvent) -> str:
    """Whose turn a request takes. The rule for submissions asks on their authors' behalf."""
    actor = request.actor
    if isinstance(body := request.body, RerunScheduled) and body.rule == "submissions":
        actor = view.stream(streams.manifest(body.run))[0].actor
    return view.authority.lineage(actor)[-1]


def _last_served(view: LogView, now: datetime) -> dict[str, int]:
    """The index of each requester's latest lease."""
    leases = {
        event.body.rerun: event.index
        for event in recent_leases(view, now)
        if isinstance(event.body, RerunLeased)
    }
    served: dict[str, int] = defaultdict(int)
    for request in view.events(list(leases)):
        who = _requester(view, request)
        served[who] = max(served[who], leases[request.index])
    return served


def runner_for(view: LogView, matcher: Matcher, run: Run, turn: Turn) -> Runner | str:
    """The runner that gets the job now, or a phrase that says what the job waits for."""
    if turn.held_for:
        return turn.held_for
    runner = matcher.match(run, turn.rerun)
    if isinstance(runner, Runner) and turn.is_public and _has_settled(view, run, runner.key):
        return "a runner that has not yet given its verdict, or for a key with a role to ask"
    return runner


def _has_settled(view: LogView, run: Run, runner: str) -> bool:
    """A second verdict by the same runner on the same kit would only lengthen the run's proof."""
    holder = view.authority.lineage(runner)[-1]
    return any(r.settles and r.holder == holder and r.body.kit == run.kit for r in run.results)
