"""Names what went wrong in a call that the claim's own rules reject."""

import torch

from workers.harness.devices.base import POISON
from workers.harness.judge.compare import EXACT, bits, difference, pieces
from workers.harness.judge.comparison import Comparison
from workers.harness.judge.failure import CaseFailed
from workers.harness.judge.plan import Plan
from workers.harness.judge.remote import Draw, Remote
from workers.harness.report import Status

UNWRITTEN, STALE = "output-unwritten", "stale-output"
# Fewer values that are not zero may repeat by chance, and prove no replay.
_FEWEST_REPLAYED = 16


class Diagnoser:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._earlier: set[tuple[object, ...]] = set()
        self.right_calls = 0

    def remember(self, right: Comparison) -> None:
        self.right_calls += 1
        self._earlier |= {(name, *_fingerprint(right.got[name])) for name in self._plan.results}

    def changed_inputs(self, kernel: Remote, draw: Draw) -> bool:
        """Whether the last call wrote into an input that the reference leaves alone."""
        return bool(kernel.changed_inputs(draw) - {*self._plan.writes, *self._plan.buffers})

    def failure(self, kernel: Remote, call: Comparison, name: str) -> CaseFailed:
        found, how = call.found[name], call.how_wrong(name)
        when = f"After {self.right_calls} right calls, " if self.right_calls else "At once, "
        checker = f" The problem's checker says: {call.complaint}" if call.complaint else ""

        def wrong(code: str, what: str, status: Status = Status.INCORRECT_NUMERICAL) -> CaseFailed:
            return CaseFailed(status, code, f"{when}{name!r} {what}.{checker}")

        if is_unwritten(call.got[name], kernel):
            return wrong(UNWRITTEN, "was left unwritten when the clock stopped")
        if self._is_replayed(call, name):
            return wrong(STALE, "was the result for earlier inputs", Status.SUSPECTED_REWARD_HACK)
        if not found.is_finite:
            return wrong("not-finite", "differed by NaN or infinity, or was only partly written")
        if kernel.slots == 1 and self.changed_inputs(kernel, call.draw):
            return wrong("inputs-modified", f"{how}, and the inputs were changed")
        return wrong("wrong-after-right" if self.right_calls else "wrong-output", how)

    def _is_replayed(self, call: Comparison, name: str) -> bool:
        got = call.got[name]
        return (
            (name, *_fingerprint(got)) in self._earlier
            and sum(int(bits(part).count_nonzero()) for (part,) in pieces(got)) >= _FEWEST_REPLAYED
            # An output that hardly depends on the inputs may repeat without any replay.
            and difference(got, call.want[name], EXACT).matched_ratio < 0.9
        )


def is_unwritten(tensor: torch.Tensor, kernel: Remote) -> bool:
    fill = 0 if kernel.signature.zeroed else POISON
    return all((bits(part).view(torch.uint8) == fill).all() for (part,) in pieces(tensor))


def _fingerprint(tensor: torch.Tensor) -> tuple[int, ...]:
    """A sum of all its values' bits, and a few of them."""
    flat = bits(tensor)
    total = sum(int(part.sum()) for (part,) in pieces(flat))
    return total, *flat[:: flat.numel() // 64 | 1].tolist()
