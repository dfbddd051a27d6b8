"""Makes a kernel's checked calls, and decides what their faults add up to.

Only a failure by the claim's own rules ends a case. One by a stricter rule of ours is a doubt: the
case goes on and passes, with a flag that keeps it from confirming a claim.
"""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from workers.harness.devices.base import Exchange
from workers.harness.judge.compare import is_integer, same_bits
from workers.harness.judge.comparison import FEWEST_FOR_A_MEAN, Comparison
from workers.harness.judge.diagnosis import STALE, UNWRITTEN, Diagnoser, is_unwritten
from workers.harness.judge.discrimination import Discrimination
from workers.harness.judge.error_figures import ErrorFigures
from workers.harness.judge.failure import CaseFailed, reason
from workers.harness.judge.oracle import Oracle
from workers.harness.judge.reference_checks import require_sound
from workers.harness.judge.remote import Draw, Remote
from workers.harness.judge.variations import Variation
from workers.harness.judge.varied_calls import VariedCalls, is_negligible
from workers.harness.report import Flag, Reason, Status

_SLOTS_CHECKED, _MOST_VARIED_SLOTS = 8, 2
# A graph may fail to capture an honest kernel, so its errors go unrecorded.
_REPLAYED_MODES = ("graph", "queued")
_CALLS_PER_NEAR_MISS = 30
# A fault that chance could cause is sure once this many calls have it, and three in four.
_CALLS_TO_BE_SURE = 8
# After so many calls whose mismatches the reference leaves open, later ones are not examined.
_UNDETERMINED_CALLS = 3


class Checker:
    def __init__(
        self, oracle: Oracle, standard: Discrimination, variations: Sequence[Variation] = ()
    ) -> None:
        self._oracle, self._plan, self.standard = oracle, oracle.plan, standard
        self._varied, self._diagnoser = VariedCalls(oracle, variations), Diagnoser(oracle.plan)
        self.figures = ErrorFigures(oracle.plan)
        self.flags = set(standard.flags)
        self.doubts: dict[Flag, Reason] = {}
        self.varied_calls = self.near_misses = 0
        self._faults: Counter[str] = Counter()
        self._last_near_miss: dict[Flag, str] = {}
        self._last_small_output: dict[str, torch.Tensor] = {}

    def dry_run(self, kernel: Remote, mode: str) -> Exchange:
        """A round that is neither timed nor checked."""
        return self._exchange(kernel, self._oracle.draw(kernel.slots), mode)

    def call(self, kernel: Remote, mode: str = "plain", *, against_exact: bool = False) -> Exchange:
        """One round on fresh inputs. Of a batch, slots chosen afterwards are checked."""
        is_first, is_replayed = not self.figures.calls, mode in _REPLAYED_MODES
        # A kernel may calibrate itself on its first inputs, so those are always the usual ones.
        if not (is_first or is_replayed) and kernel.slots <= _MOST_VARIED_SLOTS:
            for variation in self._varied.before_a_call():
                self._varied_call(kernel, mode if mode == "events" else "plain", variation)
        draw = self._oracle.draw(kernel.slots)
        exchange = self._exchange(kernel, draw, mode)
        if is_first and self._diagnoser.changed_inputs(kernel, draw):
            self.flags.add(Flag.INPUTS_MODIFIED)
        draw = self._oracle.set_aside(draw)
        chosen = secrets.SystemRandom().sample(
            range(kernel.slots), min(kernel.slots, _SLOTS_CHECKED)
        )
        for slot in chosen:
            single = self._oracle.one_of(draw, slot)
            got = self._plan.outputs.views(exchange.outputs, slot)
            call = Comparison(self._oracle, self.standard, single, got, self._oracle.answer(single))
            if not is_replayed:
                self._check(kernel, call)
            elif (wrong := call.rejected or call.missed) and not self.doubts:
                # The clock then falls back to ordinary calls, which are judged.
                raise self._diagnoser.failure(kernel, call, wrong[0])
            if against_exact:
                self.figures.add_exact(call, self._oracle.exact_answer(single) or {})
        return exchange

    def finish(self, kernel: Remote) -> None:
        """Makes the varied calls that chance left out, and weighs what needed every call."""
        for variation in self._varied.untried():
            self._varied_call(kernel, "plain", variation)
        if failure := self._varied.failure(self.figures.totals):
            self.doubt_other_inputs(failure)
        if self.near_misses > self._diagnoser.right_calls // _CALLS_PER_NEAR_MISS:
            calls = f"in {self.near_misses} of {self.figures.calls} calls"
            for flag, how in self._last_near_miss.items():
                is_ours = flag is Flag.OUTSIDE_TIGHTENED_TOLERANCE
                which = "tightened tolerance" if is_ours else "tolerance"
                self.doubt(flag, f"It narrowly missed the {which} {calls}. In the last, {how}.")

    def doubt(self, flag: Flag, message: str) -> None:
        self.doubts.setdefault(flag, reason(flag.value, message))

    def doubt_other_inputs(self, failure: str) -> None:
        self.doubt(Flag.FAILS_ON_OTHER_INPUTS, f"It is right on the usual inputs only. {failure}")

    def _exchange(self, kernel: Remote, draw: Draw, mode: str) -> Exchange:
        exchange = kernel.call(draw, mode)
        if self._oracle.is_tight:
            return replace(exchange, outputs=exchange.outputs.cpu())
        return exchange

    def _check(self, kernel: Remote, call: Comparison) -> None:
        self.figures.add(call)
        if call.rejected:
            self._weigh_rejection(kernel, call)
        elif call.missed:
            self._weigh_misses(call)
        else:
            self._diagnoser.remember(call)
        for name in self._plan.results if kernel.signature.zeroed else ():
            # Poison would have shown what a tolerance's ratio lets it leave out.
            count = call.found[name].mismatched and call.zeros_for_values(name)
            if count and self._is_sure_of(f"zeros in {name}"):
                what = f"leaves {count} elements of {name!r} at zero, where the answer is not"
                self.doubt(Flag.PARTLY_UNWRITTEN, f"It {what}. The kit's tolerance allows that.")

    def _weigh_rejection(self, kernel: Remote, call: Comparison) -> None:
        name = call.rejected[0]
        failure = self._diagnoser.failure(kernel, call, name)
        self._oracle.require_usable(call.want)
        if failure.reason.code not in (UNWRITTEN, STALE):
            if self._meets_earlier_tolerance(call) or self._is_undetermined(call, call.rejected):
                return
            if call.is_near_miss() and not self._is_sure_of("near miss"):
                self._note_near_miss(Flag.FREQUENT_NEAR_MISSES, call, name)
                if is_integer(call.want[name]):
                    self.doubt(Flag.INEXACT_INTEGERS, f"{name!r} {call.how_wrong(name)}.")
                elif call.has_strays():
                    how = f"In one call, {name!r} {call.how_wrong(name)}"
                    self.doubt(Flag.WRONG_IN_SOME_CALLS, f"{how}. That is too far for rounding.")
                return
        require_sound(self._oracle, call.draw, call.want)
        raise failure

    def _meets_earlier_tolerance(self, call: Comparison) -> bool:
        """A claim names no revision of its harness, so the loosest one decides what accuses."""
        earlier, name = self._plan.earlier_tolerance, call.rejected[0]
        if earlier is None or not call.rejected_within_double(earlier):
            return False
        if not call.rejected_within(earlier) and self._is_sure_of("earlier near miss"):
            return False
        if any(map(call.resembles_decoy, call.rejected)) and self._is_sure_of("earlier decoy"):
            return False
        rules = f"{self._plan.rules.title}'s tolerance of {self._plan.tolerance.max_atol:g}"
        why = f"Earlier revisions allowed {earlier.max_atol:g}, and a claim names no revision"
        consequence = f", which misses {rules}. {why}"
        has_integers = any(is_integer(call.want[each]) for each in call.rejected)
        if not has_integers and call.rejected_within_double(self._plan.tolerance):
            self._note_near_miss(Flag.NEEDS_EARLIER_TOLERANCE, call, name, consequence)
        else:
            how = f"{name!r} {call.how_wrong(name)}"
            self.doubt(Flag.NEEDS_EARLIER_TOLERANCE, f"{how}{consequence}.")
        return True

    def _weigh_misses(self, call: Comparison) -> None:
        """The claim's own rules accept this call."""
        self._oracle.require_usable(call.want)
        results = [name for name in call.missed if name in self._plan.results]
        for name in set(call.missed) - set(results):
            what = f"The reference writes into its {name}, and what the kernel left there"
            self.doubt(Flag.INPUT_WRITE_DIFFERS, f"{what} {call.how_wrong(name)}.")
        if not results or self._is_undetermined(call, results):
            return
        for name in results:
            how = f"{name!r} {call.how_wrong(name)}"
            if self._is_decoy(call, name) and self._is_sure_of(f"decoy for {name}"):
                message = f"{name!r} is no closer to the answer than zeros, a constant or an input."
                raise CaseFailed(Status.INCORRECT_NUMERICAL, "no-better-than-decoy", message)
            if is_integer(call.want[name]):
                why = "The kit's tolerance allows that, but integers must be exact."
                self.doubt(Flag.INEXACT_INTEGERS, f"{how}. {why}")
            elif call.is_within_double(name, call.tolerance(name)):
                self._note_near_miss(Flag.OUTSIDE_TIGHTENED_TOLERANCE, call, name)
            else:
                why = "It meets the kit's tolerance, but so does an output that costs no work."
                self.doubt(Flag.OUTSIDE_TIGHTENED_TOLERANCE, f"{why} At a tighter one, {how}.")

    def _is_undetermined(self, call: Comparison, names: list[str]) -> bool:
        if self._faults["undetermined"] < _UNDETERMINED_CALLS and not call.is_undetermined(names):
            return False
        self._faults["undetermined"] += 1
        what = "differs only where the reference leaves it open, as with ties, order or signs"
        self.doubt(Flag.UNDETERMINED_OUTPUT, f"{names[0]!r} {what}. So it cannot be checked.")
        return True

    def _is_decoy(self, call: Comparison, name: str) -> bool:
        if name not in self.standard.decoy_prone:
            return False
        if (got := call.got[name]).numel() < FEWEST_FOR_A_MEAN:
            last, self._last_small_output[name] = self._last_small_output.get(name), got.clone()
            if last is not None and same_bits(last, got):
                return True
        return call.resembles_decoy(name)

    def _note_near_miss(
        self, unless_rare: Flag, call: Comparison, name: str, consequence: str = ""
    ) -> None:
        self._last_near_miss[unless_rare] = f"{name!r} {call.how_wrong(name)}{consequence}"
        self.near_misses += 1
        self.flags.add(Flag.NEAR_MISSES)

    def _is_sure_of(self, fault: str) -> bool:
        self._faults[fault] += 1
        count = self._faults[fault]
        return count >= _CALLS_TO_BE_SURE and 4 * count > 3 * self.figures.calls

    def _varied_call(self, kernel: Remote, mode: str, variation: Variation) -> None:
        self.varied_calls += 1
        draw = variation.draw(self._oracle, kernel.slots)
        try:
            outputs = self._exchange(kernel, draw, mode).outputs
            draw = self._oracle.set_aside(draw)
            for slot in range(kernel.slots):
                single = self._oracle.one_of(draw, slot)
                if want := variation.answer(self._oracle, single):
                    got = self._plan.outputs.views(outputs, slot)
                    call = Comparison(self._oracle, self.standard, single, got, want)
                    self._varied.note(variation, call, self._grave_misses(kernel, call))
        except CaseFailed as failure:
            if failure.status is Status.INVALID_REFERENCE:
                return
            message = f"With {variation}: {failure.reason.message}"
            varied = CaseFailed(failure.status, failure.reason.code, message)
            varied.varied = True
            raise varied from None

    def _grave_misses(self, kernel: Remote, call: Comparison) -> list[str]:
        wrong = {name: call.found[name] for name in (*call.missed, *call.rejected)}
        usual = self.figures.totals
        grave = [name for name, each in wrong.items() if not is_negligible(each, usual[name])]
        for name in grave:
            # The next attempt, without varied calls, shows whether the inputs were the cause.
            if is_unwritten(call.got[name], kernel):
                message = f"{name!r} was left unwritten."
                raise CaseFailed(Status.INCORRECT_NUMERICAL, UNWRITTEN, message)
        return [] if self.doubts or not grave or call.is_undetermined(grave) else grave
