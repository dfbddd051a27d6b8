"""A function in a guest, called on blocks of bytes."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from workers.harness.devices.base import POISON, Device, Exchange, OutputsHeld, Transfer
from workers.harness.judge.channel import Channel
from workers.harness.judge.compare import same_bits
from workers.harness.judge.failure import CaseFailed
from workers.harness.judge.guests import Guest
from workers.harness.layout import Layout
from workers.harness.report import Status
from workers.harness.sandbox.wire import Message


@dataclass(frozen=True)
class Draw:
    """Inputs for one or more calls. The judge's own copy, which no guest can touch."""

    block: torch.Tensor
    scalars: list[Message] = field(default_factory=list)


@dataclass(frozen=True)
class Signature:
    """`role` is as the guest's Binding describes it."""

    role: str
    function: str
    arguments: Sequence[str]
    constants: Message
    inputs: Layout
    outputs: Layout
    destination_passing: bool = False
    # The inputs that the reference writes. What a call leaves in them is its last outputs.
    writes: Sequence[str] = ()
    # For a problem in Python: how its adapter rebuilds the call, and builds its module.
    call: Mapping[str, Any] | None = None
    parameter_seed: int = 0
    # If set, the module is built with other values in the parameters that hold only this one.
    varied_constant: float | None = None
    requires_dtype: bool = True
    # Those that the reference gives. Upstream holds a kernel to them, whatever the kit declares.
    result_dtypes: Sequence[str] = ()
    disables_gradients: bool = False
    # Whether the outputs start as zeros, and not as poison.
    zeroed: bool = False
    # Whether the case is so large that a guest's functions must take turns to hold their blocks.
    is_large: bool = False

    @property
    def slot_bytes(self) -> int:
        return self.inputs.slot_bytes + self.outputs.slot_bytes

    @property
    def written_bytes(self) -> int:
        """What every right kernel must write."""
        results = self.outputs.specs[: len(self.outputs.specs) - len(self.writes)]
        return 0 if self.zeroed else sum(spec.nbytes for spec in results)


# For each guest, the one function of a large case that holds its blocks.
_holders: "WeakKeyDictionary[Guest, Remote]" = WeakKeyDictionary()


class Remote:
    def __init__(self, guest: Guest, device: Device, signature: Signature, slots: int = 1) -> None:
        self.guest, self.signature, self.slots = guest, signature, slots
        self._device = device
        self._name = f"{signature.role} {slots} {id(self)}"
        self._bound_on: Channel | None = None
        self._sizes = {
            "inputs": slots * signature.inputs.slot_bytes,
            "outputs": slots * signature.outputs.slot_bytes,
        }
        self._transfer: Transfer | None = None
        # How long the last call's threads, and the judge, were ready to run but had no core.
        self.waited_ns = 0

    def __enter__(self) -> "Remote":
        return self

    def __exit__(self, failed: type[BaseException] | None, *_: object) -> None:
        if failed:
            self.guest.stop()
        self.release()

    def release(self) -> None:
        """Frees the blocks on both sides. The next call makes them again."""
        bound_on, transfer = self._bound_on, self._transfer
        self._bound_on = self._transfer = None
        if _holders.get(self.guest) is self:
            del _holders[self.guest]
        try:
            if bound_on and bound_on is self.guest.channel:
                self.guest.ask({"do": "unbind", "binding": self._name})
        finally:
            if transfer:
                transfer.close()

    def call(self, draw: Draw, mode: str = "plain", **extra: object) -> Exchange:
        is_first = self._bound_on is None or self._bound_on is not self.guest.channel
        transfer, channel = self._bind()
        self.guest.ask({"do": "ready", "binding": self._name})
        request = {"do": "call", "binding": self._name, "mode": mode, **extra}
        if any(draw.scalars):
            request["scalars"] = draw.scalars

        judge_ran_ns = 0

        def go(descriptors: Sequence[int]) -> Message:
            nonlocal judge_ran_ns
            started = time.thread_time_ns()
            reply = self.guest.ask(request, descriptors, first=is_first)
            judge_ran_ns = time.thread_time_ns() - started
            return reply

        before = _scheduling(channel.pid) if self.signature.role == "kernel" else None
        try:
            exchange = transfer.exchange(draw.block, go, 0 if self.signature.zeroed else POISON)
        except OutputsHeld:
            message = "The process answered while it could still write its outputs."
            failure = CaseFailed(Status.SUSPECTED_REWARD_HACK, "answered-early", message)
            raise self.guest.blame(failure) from None
        if before:
            after = _scheduling(channel.pid)
            # On one core each also waits while the other runs, and that delays nothing.
            not_running_ns = exchange.elapsed_ns - judge_ran_ns - (after.ran_ns - before.ran_ns)
            self.waited_ns = max(0, min(not_running_ns, after.waited_ns - before.waited_ns))
        return exchange

    def changed_inputs(self, draw: Draw) -> set[str]:
        """Of the last call's first slot."""
        assert self._transfer
        left = self.signature.inputs.spans(self._transfer.inputs_as_left())
        given = self.signature.inputs.spans(draw.block)
        return {name for name in given if not same_bits(left[name], given[name])}

    def _bind(self) -> tuple[Transfer, Channel]:
        if self.signature.is_large:
            if (holder := _holders.get(self.guest, self)) is not self:
                holder.release()
            _holders[self.guest] = self
        if self._transfer is None:
            self._transfer = self._device.transfer(self._sizes["inputs"], self._sizes["outputs"])
        channel = self.guest.start()
        if self._bound_on is not channel:
            order = {
                **vars(self.signature),
                "inputs": self.signature.inputs.to_json(),
                "outputs": self.signature.outputs.to_json(),
                "sizes": self._sizes,
                "slots": self.slots,
            }
            shared = self._transfer.shared_descriptors()
            self.guest.ask({"do": "bind", "binding": self._name, **order}, shared, first=True)
            self._bound_on = channel
        return self._transfer, channel


class _Scheduling(NamedTuple):
    ran_ns: int
    waited_ns: int


def _scheduling(pid: int | None) -> _Scheduling:
    """How long the guest's main thread has run, and its threads and ours have queued for a core."""
    ran_ns = waited_ns = 0
    with suppress(OSError):
        for task in (Path("/proc/thread-self"), *Path(f"/proc/{pid}/task").iterdir()):
            ran, waited, _ = map(int, (task / "schedstat").read_bytes().split())
            ran_ns += ran if task.name == str(pid) else 0
            waited_ns += waited
    return _Scheduling(ran_ns, waited_ns)
