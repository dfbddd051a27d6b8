"""One case, from its first probe to its status. A failure that may be ours is tried again."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Protocol

from workers.harness.devices.base import Device
from workers.harness.judge.checker import Checker
from workers.harness.judge.discrimination import discriminate
from workers.harness.judge.failure import CaseFailed
from workers.harness.judge.guests import Guest, Job
from workers.harness.judge.oracle import Oracle
from workers.harness.judge.parameters import ignored_parameters
from workers.harness.judge.plan import Plan
from workers.harness.judge.remote import Remote
from workers.harness.judge.samples import only_library_kernels
from workers.harness.judge.variations import usable_variations
from workers.harness.kit import Workload
from workers.harness.report import Case, Flag, Status

_WRONG = (Status.INCORRECT_NUMERICAL, Status.INCORRECT_SHAPE, Status.INCORRECT_DTYPE)


class Clock(Protocol):
    def time(
        self, case: Case, kernel: Remote, checker: Checker, oracle: Oracle, empty_ns: dict[str, int]
    ) -> Case: ...


def failed_case(workload: Workload, failure: CaseFailed) -> Case:
    return Case(workload.uuid, workload.axes, failure.status, failure.reason)


class Attempts:
    """Each attempt has a fresh process. The first has poisoned destinations and varied inputs."""

    def __init__(self, plan: Plan, device: Device, clock: Clock, empty_ns: dict[str, int]) -> None:
        self._plan, self._device, self._clock, self._empty_ns = plan, device, clock, empty_ns
        self._signature = plan.kernel
        self._checker: Checker | None = None

    def run(self, job: Job, kernel: Guest, reference: Guest) -> Case:
        try:
            job.require_time()
            with ExitStack() as cleanup:
                case = self._until_settled(
                    kernel, Oracle(self._plan, self._device, reference, cleanup)
                )
        except CaseFailed as failure:
            case = failed_case(self._plan.workload, self._by_claims_rules(failure))
        return self._with_findings(case, self._checker) if self._checker else case

    def _until_settled(self, guest: Guest, oracle: Oracle) -> Case:
        workload, standard = self._plan.workload, discriminate(oracle)
        variations = usable_variations(oracle, standard.unchanging)
        if not variations:
            standard.flags.add(Flag.USUAL_INPUTS_ONLY)
        on_varied: str | None = None
        while True:
            checker = self._checker = Checker(oracle, standard, () if on_varied else variations)
            try:
                with Remote(guest, self._device, self._signature) as kernel:
                    blank = Case(workload.uuid, workload.axes, Status.PASSED)
                    case = self._clock.time(blank, kernel, checker, oracle, self._empty_ns)
                    checker.finish(kernel)
                break
            except CaseFailed as failure:
                is_numerical = failure.status is Status.INCORRECT_NUMERICAL
                crashed_at_once = (
                    failure.status is Status.RUNTIME_ERROR and not checker.figures.calls
                )
                is_poisoned = self._signature.destination_passing and not self._signature.zeroed
                if is_poisoned and (is_numerical or crashed_at_once):
                    self._signature = replace(self._signature, zeroed=True)
                elif failure.varied:
                    on_varied = failure.reason.message
                elif is_numerical and checker.varied_calls:  # They may have upset its state.
                    on_varied = f"It failed after calls on others. {failure.reason.message}"
                else:
                    raise
        if on_varied:
            checker.doubt_other_inputs(on_varied)
        if ignored := ignored_parameters(oracle, self._device, guest, self._signature):
            checker.doubt(Flag.IGNORES_PARAMETERS, f"{ignored}, but the kernel ignores them.")
        if self._signature.zeroed and self._plan.rules.zeroes_destinations:
            checker.flags.add(Flag.ZEROED_DESTINATIONS)
        elif self._signature.zeroed:
            promise = f"which {self._plan.rules.title} does not promise"
            message = f"It is right only if its destinations start as zeros, {promise}."
            checker.doubt(Flag.NEEDS_ZEROED_DESTINATIONS, message)
        return case

    def _by_claims_rules(self, failure: CaseFailed) -> CaseFailed:
        if failure.status not in _WRONG or not self._plan.rules.has_own_evaluator:
            return failure
        message = (
            f"{self._plan.rules.title} judges this operation by special code, which this harness"
            f" does not reproduce. Against the reference: {failure.reason.message}"
        )
        return CaseFailed(Status.INVALID_REFERENCE, "own-evaluator", message)

    def _with_findings(self, case: Case, checker: Checker) -> Case:
        flags = {*case.flags, *checker.flags}
        if case.status is Status.PASSED:
            flags |= checker.doubts.keys()
            case = replace(case, reason=next(iter(checker.doubts.values()), None))
            if checker.figures.lost_precision():
                flags.add(Flag.PRECISION_LOSS)
        if only_library_kernels(case.kernels):
            flags.add(Flag.LIBRARY_KERNELS)
        tolerances = {name: each for name, each in checker.standard.tolerances.items() if each}
        errors = checker.figures.errors()
        return replace(case, errors=errors, tolerances=tolerances, flags=tuple(sorted(flags)))
