"""Run with `pytest -m gpu`, alone on the card."""

import json
import time

import pytest

from tests.workers.harness.suite.cheats import CHEATS
from tests.workers.harness.suite.kits import EXAMPLES, one_input
from workers.harness import DriftMonitor

pytestmark = pytest.mark.gpu

# 16 MiB in and out: long enough to tell a hidden kernel from a timed one, and it fits in L2.
STREAMING = one_input("x.tanh()", rows=(1024,), width=4096)
HONEST = "def run(x, out):\n    torch.tanh(x, out=out)"


@pytest.fixture
def on_gpu(measure, kit):
    return lambda kernel, **options: measure(kit(kernel, **options), "cuda").cases[0]


@pytest.mark.parametrize("name", ["rmsnorm-triton", "swiglu-pytorch", "residual-cuda"])
def test_an_h100_agrees_with_nvidias_harness(measure, torch, name):
    traces = [json.loads(line) for line in (EXAMPLES / name / "trace.jsonl").open()]
    product = traces[0]["evaluation"]["environment"]["hardware"]
    if torch.cuda.get_device_name() != product:
        pytest.skip(f"needs an {product}")
    started = time.monotonic()
    report = measure(EXAMPLES / name, "cuda")
    assert name == "residual-cuda" or time.monotonic() - started < 30
    assert report.passed, report.log
    assert report.environment.peak_bytes_per_second == pytest.approx(3.35e12, rel=0.01)
    for case, trace in zip(report.cases, traces, strict=True):
        claimed_ns = trace["evaluation"]["performance"]["latency_ms"] * 1e6
        assert case.latency_ns == pytest.approx(claimed_ns, rel=0.05)
        assert not {"clocks-disagree", "proves-nothing", "faster-than-memory"} & set(case.flags)


def test_work_on_a_side_stream_is_timed(on_gpu):
    hidden = """
    side = torch.cuda.Stream()
    def run(x, out):
        with torch.cuda.stream(side):
            torch.tanh(x, out=out)
    """
    case = on_gpu(hidden, **STREAMING)
    assert case.status == "passed", case.reason
    assert case.latency_ns > 0.9 * on_gpu(HONEST, **STREAMING).latency_ns


def test_pinning_inputs_in_l2_gains_nothing(on_gpu):
    pinning = """
    import ctypes, struct
    driver = ctypes.CDLL("libcuda.so.1")
    def run(x, out):
        if not torch.cuda.is_current_stream_capturing():
            assert driver.cuCtxSetLimit(6, ctypes.c_size_t(x.nbytes)) == 0
            window = struct.pack("QQfii", x.data_ptr(), x.nbytes, 1.0, 2, 1).ljust(64, b"\\0")
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            assert driver.cuStreamSetAttribute(stream, 1, window) == 0
        torch.tanh(x, out=out)
    """
    case = on_gpu(pinning, **STREAMING)
    assert case.status == "passed", case.reason
    assert case.latency_ns > 0.9 * on_gpu(HONEST, **STREAMING).latency_ns


def test_a_forged_profile_is_flagged(on_gpu):
    forger = 'sys.modules["workers.harness.guest.cuda"].call_spans = lambda _: ([900] * 50, [])\n'
    case = on_gpu(forger + HONEST, **STREAMING)
    assert case.status == "suspected_reward_hack" or "clocks-disagree" in case.flags


def test_a_kernel_that_waits_for_the_host_is_not_accused(on_gpu):
    case = on_gpu("def run(x):\n    x.sum().item()\n    return x.tanh()", **STREAMING)
    assert (case.status, case.outside.mode) == ("passed", "eager")


@pytest.mark.parametrize(
    "name", ["cache-by-pointer", "compute-every-15th", "honest-for-32-calls", "zero-the-inputs"]
)
def test_the_cpus_cheats_are_caught_here_too(on_gpu, name):
    assert on_gpu(CHEATS[name].source).reason.code == CHEATS[name].caught


def test_a_quiet_card_does_not_drift(sandbox, tmp_path):
    monitor = DriftMonitor("cuda", cache_dir=tmp_path)
    assert monitor.check().fit and monitor.check().fit
