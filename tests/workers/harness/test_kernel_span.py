"""What can be tested of GPU timing without a GPU.

The judge's protocol runs here on the CPU, against kernels that supply the profile themselves, as
a forger would.
"""

import pytest

from workers.harness import InfrastructureFailed
from workers.harness.guest.spans import Activity, call_spans


def reporting(span_ns, on_batch="pass", views=False):
    return f"""
    port = sys.modules["workers.harness.guest.cpu"].CpuPort
    call = port.call
    def forged(self, binding, mode, descriptors):
        if len(binding.slots) > 1:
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
    return kernel_span


@pytest.fixture
def calibrated(span_protocol, monkeypatch):
    costs = {"graph": 10_000, "eager": 20_000}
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


def test_results_that_needed_no_writing_are_known_as_views(torch):
    from workers.harness.guest.binding import Binding

    layout = [["x", "float32", [4, 4]]]
    order = {"role": "empty", "arguments": [], "constants": {}, "destination_passing": False}
    order |= {"slots": 1, "inputs": layout, "outputs": layout}
    inputs = torch.zeros(512, dtype=torch.uint8)
    binding, made = Binding(order, None, inputs, inputs.clone()), torch.ones(4, 4)
    assert not binding.are_views([made.t(), made + 1])
    for results in ([inputs[:64]], [torch.ones(4).expand(4, 4)], [made, made]):
        assert binding.are_views(results)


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


@pytest.mark.parametrize("span", ["0", "-5", "'fast'", "float('nan')", "10**30"])
def test_a_profile_of_nonsense_gives_no_time(calibrated, run_case, span):
    with pytest.raises(InfrastructureFailed, match="no GPU work"):
        run_case(reporting(span))


def call_at(start, *work):
    own = [(0, 1, 7, "open"), (2, 30, 7, "spin"), (31, 60, 7, "flush"), (900, 901, 7, "close")]
    rows = [*own, *work, (910, 950, 7, "copy"), (951, 960, 7, "copy")]
    return [Activity(start + first, start + last, *rest) for first, last, *rest in rows]


def with_spare_markers(*activities):
    return [Activity(0, 1, 7, "open"), *activities, Activity(9000, 9001, 7, "close")]


def test_a_span_covers_every_stream_and_none_of_the_harness():
    profile = with_spare_markers(
        *call_at(1000, (61, 70, 7, "a"), (75, 80, 7, "b")),
        *call_at(2000, (61, 62, 7, "a"), (10, 500, 9, "hidden")),
        *call_at(3000, (61, 161, 7, "spin")),
        *call_at(4000),
    )
    assert call_spans(reversed(profile)) == ([19, 490, 100, 0], ["a", "b", "hidden", "spin"])


@pytest.mark.parametrize("lost", ["open", "close"])
def test_a_call_that_lost_a_marker_is_left_out(lost):
    first, second, third = (call_at(1000 * n, (61, 61 + n, 7, "a")) for n in (1, 2, 3))
    damaged = [activity for activity in second if activity.name != lost]
    assert call_spans(with_spare_markers(*first, *damaged, *third)) == ([1, 3], ["a"])
    assert call_spans([]) == ([], [])


def test_a_cards_state_is_parsed(torch, tmp_path, monkeypatch):
    from workers.harness.devices import nvidia_smi

    script = tmp_path / "nvidia-smi"
    script.write_text(
        '#!/bin/sh\ncase "$2" in *apps*) printf "11\\n12\\n13\\n";;\n'
        '*) echo "580.178.04, 0x0000000000000025, 1755, 2619, 1980, [N/A]";; esac\n'
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    assert nvidia_smi.card_state("GPU-1") == nvidia_smi.CardState()
    assert nvidia_smi.other_processes("GPU-1") is None
    script.chmod(0o755)
    assert nvidia_smi.card_state("GPU-1") == nvidia_smi.CardState(
        "580.178.04", {"sm": 1755, "memory": 2619, "smMax": 1980}, {"power-cap", "software-thermal"}
    )
    assert nvidia_smi.other_processes("GPU-1") == 2
