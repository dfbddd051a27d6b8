"""Which runner gets a rerun, or else what the rerun waits for."""

from collections.abc import Iterable
from datetime import datetime

from ledger.errors import CheckFailed, Refused
from ledger.events.budget import daily_budget
from ledger.events.reruns import Rerun
from ledger.events.results import UNSUPPORTED, RerunFailed
from ledger.kits.document import kit_document
from ledger.log.view import LogView
from ledger.manifests.provenance import KitRef
from ledger.measurements.kit_rules import runner_language
from ledger.runs.rerunnable import rerunnable
from ledger.runs.run import Run
from ledger.scheduling.presence import Runner, known_runners, silence_allowed
from ledger.scheduling.queue import device_seconds
from ledger.settings import Settings
from ledger.verdicts.hardware import same_product


class Matcher:
    def __init__(
        self, view: LogView, settings: Settings, now: datetime, leased: Iterable[Rerun]
    ) -> None:
        self._view = view
        # Stricter than for keeping a lease, since a lease to a dead runner wastes an attempt.
        recent = silence_allowed(settings) / 2
        self._present = [r for r in known_runners(view, now).values() if r.is_present(recent)]
        self.busy = {rerun.lease.body.runner for rerun in leased if rerun.lease}
        budget = daily_budget(view)
        self._spent = budget is not None and device_seconds(view, settings, now) >= budget

    def free_runners(self) -> list[Runner]:
        return [] if self._spent else list(filter(self._is_free, self._present))

    def match(self, run: Run, rerun: Rerun) -> Runner | str:
        """The best runner, or a phrase that says what is waited for."""
        needs = rerunnable(run, self._view)
        if not needs.possible or run.kit is None:
            return "; ".join(needs.missing)
        wanted = f"a runner with {needs.hardware}"
        runners = [
            runner
            for runner in self._present
            if same_product(needs.hardware or "", runner.announcement.device.product)
        ]
        if not runners:
            return wanted
        languages = set(map(runner_language, run.kit.languages))
        runners = [runner for runner in runners if languages <= set(runner.announcement.languages)]
        if not runners:
            return f"{wanted} that can run {', '.join(sorted(languages))}"
        is_submitted = run.kits[run.kit].submitted
        if is_submitted and not (runners := [r for r in runners if r.announcement.sandboxed]):
            return f"{wanted} and a sandbox, which submitted code needs"
        if is_submitted or self._needs_new_runner(run.kit):
            runners = [runner for runner in runners if runner.announcement.version >= 2]
            if not runners:
                return f"{wanted} that runs a newer release, which this kit needs"
        lacks = _lacks(rerun)
        capable = [runner for runner in runners if runner.key not in lacks]
        if not capable:
            return f"another {wanted[2:]}: the one that tried reported {lacks[runners[0].key]}"
        if self._spent:
            return "the daily budget of device time, which is spent"
        if free := list(filter(self._is_free, capable)):
            return min(free, key=lambda runner: _drawbacks(runner, run, rerun))
        if all(runner.announcement.unfit for runner in capable):
            return f"{wanted} that is fit: {capable[0].announcement.unfit}"
        return f"{wanted} to finish its job"

    def _needs_new_runner(self, kit: KitRef) -> bool:
        """A released runner would call a kit of a later version malformed, which ends the rerun."""
        try:
            return kit_document(kit.digest, lambda digest: self._view.blob(digest) or b"").kit > 1
        except (Refused, CheckFailed):  # any runner will report an erased or malformed kit
            return False

    def _is_free(self, runner: Runner) -> bool:
        return runner.key not in self.busy and not runner.announcement.unfit


def _lacks(rerun: Rerun) -> dict[str, str]:
    return {
        ending.actor: ending.body.code
        for attempt in rerun.attempts
        if (ending := attempt.ending)
        and isinstance(ending.body, RerunFailed)
        and ending.body.code in UNSUPPORTED
    }


def _drawbacks(runner: Runner, run: Run, rerun: Rerun) -> tuple[int, ...]:
    """Best is a new, sandboxed runner that has not failed at it, and could replicate the run."""
    device = runner.announcement.device.id
    return (
        sum(attempt.lease.body.runner == runner.key for attempt in rerun.attempts),
        not runner.announcement.sandboxed,
        -runner.announcement.version,
        sum(
            result.operator == runner.operator or result.body.outcome.device.id == device
            for result in run.results
            if not result.void
        ),
    )
