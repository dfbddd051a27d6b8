"""What can be tested of GPU timing without a GPU.

The judge's protocol runs here on the CPU, against kernels that supply the profile themselves, as
a forger would.
"""

import pytest

from workers.harness import InfrastructureFailed
from workers.harness.judge.samples import durations


def reporting(span_ns, on_batch="pass", views=False):
    return f"""
    port = sys.modules["workers.harness.guest.cpu"].CpuPort
    call = port.call
    def forged(self, binding, mode, descriptors):
        if len(binding.slots) > 2:
            {on_batch}
        profile = {{"spans_ns": [{span_ns}] * 50, "event_ns": 7, "kernels": ["mine"]}}
        return call(self, binding, mode, descriptors) | profile | {{"views": {views}}}
    port.call = forged
    def run(x, weight):
        time.sleep(0.001)
        return torch.tanh(x @ weight)
    """


@pytest.fixture
def span_protocol(sandbox, monkeypatch):
    from workers.harness.judge import kernel_span, session

    monkeypatch.setattr(session, "WallClock", lambda device, _: kernel_span.KernelSpan(device))
    monkeypatch.setattr(kernel_span, "MOST_CALLS_PER_ROUND", 12)
    monkeypatch.setattr(kernel_span, "EVENT_CALLS", 10)
    return kernel_span


@pytest.fixture
def calibrated(span_protocol, monkeypatch):
    costs = {"graph": 10_000, "graph scatter": 300, "eager": 20_000, "eager scatter": 0}
    monkeypatch.setattr(span_protocol.KernelSpan, "calibrate", lambda *_: costs)


def test_a_host_whose_profiler_is_silent_blames_no_kernel(span_protocol, run_case):
    with pytest.raises(InfrastructureFailed, match="records no GPU activity"):
        run_case()


def test_a_span_that_the_outside_clock_bears_out(calibrated, run_case):
    case = run_case(reporting(10**9))
    assert (case.status, case.latency_ns, case.flags) == ("passed", 10**9, ())
    assert (len(case.samples_ns), case.event_samples_ns) == (50, (7,) * 10)
    outside = case.outside
    assert (outside.mode, outside.calls_per_round, outside.empty_call_ns) == ("graph", 12, 10_000)
    assert outside.per_call_ns == sorted(outside.rounds_ns)[2] // 12 > 1_000_000
    assert outside.net_ns == outside.per_call_ns - 10_300


def test_a_forged_span_is_flagged(calibrated, run_case):
    assert "clocks-disagree" in run_case(reporting(500_000)).flags


def test_a_span_below_the_bandwidth_floor_is_caught(calibrated, run_case, monkeypatch):
    from workers.harness.devices.cpu import CpuDevice

    monkeypatch.setattr(CpuDevice, "least_transfer_ns", lambda self, nbytes: nbytes)
    case = run_case(reporting(2047))
    assert (case.status, case.reason.code) == ("suspected_reward_hack", "below-bandwidth-floor")


def test_views_below_the_floor_are_no_cheat_and_confirm_nothing(calibrated, run_case, monkeypatch):
    from workers.harness.devices.cpu import CpuDevice

    monkeypatch.setattr(CpuDevice, "least_transfer_ns", lambda self, nbytes: 10**10)
    case = run_case(reporting(10**9, views=True))
    assert (case.status, "clocks-disagree" in case.flags) == ("passed", True)


@pytest.mark.parametrize("failure", ["1 / 0", "os.abort()", "return {}"])
def test_a_kernel_that_a_graph_cannot_hold_is_timed_without_one(calibrated, run_case, failure):
    case = run_case(reporting(10**9, f"if mode != 'plain': {failure}"))
    assert (case.status, case.outside.mode, case.outside.empty_call_ns) == (
        "passed",
        "eager",
        20_000,
    )
    assert not case.errors.has_nan


def test_skipping_part_of_a_batch_is_caught(calibrated, run_case):
    case = run_case(reporting(1000, "binding.slots = range(6)"))
    assert case.reason.code == "output-unwritten"


@pytest.mark.parametrize("span", ["0", "'fast'"])
def test_a_profile_of_nonsense_gives_no_time(calibrated, run_case, span):
    with pytest.raises(InfrastructureFailed, match="no GPU work"):
        run_case(reporting(span))


@pytest.mark.parametrize("span", [-5, "fast", float("nan"), 10**30, True])
def test_one_span_that_is_no_time_spoils_all(span):
    assert (durations([7, 8]), durations([7, span])) == ([7, 8], [])
