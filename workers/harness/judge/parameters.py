"""Does a module use its parameters that start as all ones or all zeros, as a norm's do?"""

from contextlib import suppress
from dataclasses import replace

from ledger.measurements.kit_rules import KERNELBENCH
from workers.harness.devices.base import Device
from workers.harness.judge.compare import difference
from workers.harness.judge.failure import CaseFailed
from workers.harness.judge.guests import Guest
from workers.harness.judge.oracle import Oracle, Tensors
from workers.harness.judge.remote import Remote, Signature

_CONSTANTS = {"ones": 1.0, "zeros": 0.0}
# A kernel whose output moves by less than this share of the reference's has not moved.
_SHARE_OF_MOVE = 1 / 16


def ignored_parameters(
    oracle: Oracle, device: Device, guest: Guest, kernel: Signature
) -> str | None:
    """What the reference depends on and the kernel does not."""
    if oracle.plan.kit.form != KERNELBENCH or not oracle.plan.workload.parameter_bytes:
        return None
    # Both processes end, since a varied value that a global keeps must not reach the next case.
    with guest, oracle.reference.guest:
        for word, constant in _CONSTANTS.items():
            # The kernel's other fills vary too, so a failure says nothing against it.
            with suppress(CaseFailed):
                if _unmoved_output(oracle, device, guest, kernel, constant):
                    guest.stop()  # It may keep its first module's weights in a global.
                    if name := _unmoved_output(oracle, device, guest, kernel, constant):
                        return f"{name!r} depends on parameters that start as {word}"
    return None


def _unmoved_output(
    oracle: Oracle, device: Device, guest: Guest, kernel: Signature, constant: float
) -> str | None:
    """One that moves in the reference alone, when both modules get other values for `constant`."""
    plan, draw = oracle.plan, oracle.set_aside(oracle.draw())

    def outputs(side: Guest, signature: Signature) -> Tensors:
        with Remote(side, device, replace(signature, varied_constant=constant)) as remote:
            return plan.outputs.views(oracle.offloaded(remote.call(draw).outputs))

    usual, varied = oracle.answer(draw, keep=True), outputs(oracle.reference.guest, plan.reference)
    moves = {name: difference(varied[name], usual[name], plan.tolerance) for name in plan.results}
    moved = [name for name, move in moves.items() if not move.within(plan.tolerance)]
    got = outputs(guest, kernel) if moved else {}
    for name in moved:
        own = difference(got[name], usual[name], plan.tolerance)
        if own.is_finite and own.error_norm < _SHARE_OF_MOVE * moves[name].error_norm:
            return name
    return None
