"""Calls on a GPU. Inputs and outputs lie in the judge's memory, mapped through CUDA IPC."""

from functools import cache
from typing import Any

import torch

from workers.harness import cuda_driver
from workers.harness.guest.binding import Binding
from workers.harness.guest.spans import Activity, call_spans
from workers.harness.wire import Message

# About 30 µs: with the flush, long enough to queue a few launches behind it under the profiler,
# and short enough that a kernel which is bound by its host still shows its gaps.
_SPAN_SPIN_CYCLES = 50_000
_EVENT_SPIN_CYCLES = 2_000_000
_SPARE_MARKERS = 4


@cache
def _scratch() -> tuple[cuda_driver.CacheFlusher, torch.Tensor]:
    return cuda_driver.CacheFlusher(), torch.zeros(1, dtype=torch.int16, device="cuda")


def start() -> None:
    """Fails here, before any kit code is loaded, if CUDA does not work in this sandbox."""
    _mark()
    torch.cuda.synchronize()


def _mark() -> None:
    """A launch that no real kernel is likely to make."""
    _scratch()[1].bitwise_not_()


def _cold_start(spin_cycles: int) -> None:
    flusher = _scratch()[0]
    flusher.unpin()
    _mark()
    torch.cuda._sleep(spin_cycles)  # type: ignore[no-untyped-call]
    flusher.flush()


class CudaPort:
    def __init__(self, memory: Message) -> None:
        self._inputs = cuda_driver.Allocation.open(memory["inputs"])
        self._outputs = cuda_driver.Allocation.open(memory["outputs"])
        self.inputs, self.outputs = self._inputs.block, self._outputs.block
        self._profile: Any = None
        self._profiled_calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def ready(self) -> None:
        torch.cuda.synchronize()

    def call(self, binding: Binding, mode: str, descriptors: list[int]) -> Message:
        modes = {
            "plain": self._plain,
            "events": self._between_events,
            "span": self._profiled,
            "last-span": self._last_profiled,
            "capture": self._capture,
            "graph": self._replay,
        }
        reply = modes[mode](binding)
        torch.cuda.synchronize()
        return reply

    def close(self) -> None:
        torch.cuda.synchronize()
        self._graph = None
        self._inputs.close()
        self._outputs.close()
        torch.cuda.empty_cache()

    def _plain(self, binding: Binding) -> Message:
        binding.run_all()
        return {}

    def _between_events(self, binding: Binding) -> Message:
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        _cold_start(_EVENT_SPIN_CYCLES)
        before.record()
        results = binding.compute(0)
        after.record()
        torch.cuda.synchronize()
        binding.deliver(0, results)
        return {"event_ns": round(before.elapsed_time(after) * 1e6)}

    def _profiled(self, binding: Binding) -> Message:
        if self._profile is None:
            self._profile = torch.profiler.profile(
                activities=[torch.profiler.ProfilerActivity.CUDA]
            )
            self._profile.start()
            for _ in range(_SPARE_MARKERS):
                _mark()
            torch.cuda.synchronize()
        _cold_start(_SPAN_SPIN_CYCLES)
        results = binding.compute(0)
        # The whole device, so that work on any stream falls before the closing marker.
        torch.cuda.synchronize()
        _mark()
        binding.deliver(0, results)
        self._profiled_calls += 1
        return {}

    def _last_profiled(self, binding: Binding) -> Message:
        self._profiled(binding)
        torch.cuda.synchronize()
        self._profile.stop()
        found = activities(self._profile, "CUDA")
        spans, names = call_spans(found, self._profiled_calls)
        self._profile, self._profiled_calls = None, 0
        return {"spans_ns": spans, "kernels": [name[:200] for name in names[:200]]}

    def _capture(self, binding: Binding) -> Message:
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        # Libraries set up a workspace for each stream, which they cannot do during a capture.
        with torch.cuda.stream(stream):
            binding.deliver(0, binding.compute(0))
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            _mark()  # The empty call's graph must not be empty.
            binding.run_all()
        return self._replay(binding)

    def _replay(self, binding: Binding) -> Message:
        assert self._graph is not None
        self._graph.replay()
        return {}


def activities(profile: Any, device_type: str) -> list[Activity]:
    return [
        Activity(
            event.start_ns(),
            event.start_ns() + event.duration_ns(),
            event.device_resource_id(),
            event.name(),
        )
        for event in profile.profiler.kineto_results.events()
        if event.device_type().name == device_type and not event.is_user_annotation()
    ]
