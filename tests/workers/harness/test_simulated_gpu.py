"""The whole `cuda` back end, with the CPU standing in for the card."""

import subprocess
from pathlib import Path

import pytest

from tests.workers.harness.suite.cheats import CHEATS
from tests.workers.harness.suite.kits import PLAIN
from workers.harness import toolchain
from workers.harness.sandbox import launcher

SUITE = Path(__file__).parent / "suite"


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    home = toolchain.cuda_home()
    if not home or toolchain.lack_for("cpp", "cpu"):
        pytest.skip("needs the CUDA toolkit's headers and a C++ compiler")
    library = tmp_path_factory.mktemp("driver") / "driver.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{home}/include", "-o", library]
    subprocess.run([*command, SUITE / "simulated_driver.cpp"], check=True)
    server = launcher._ForkServer()
    yield str(library), server
    server._stop()


@pytest.fixture
def on_simulated_gpu(simulation, measure, kit, monkeypatch, tmp_path, torch):
    from tests.workers.harness.suite.simulated_gpu import install
    from workers.harness.devices.cuda import CudaDevice
    from workers.harness.judge import kernel_span

    library, server = simulation
    install(library, monkeypatch.setattr)
    installing = f"from {install.__module__} import install; install({library!r})\nmain("
    monkeypatch.setattr(launcher, "_BOOTSTRAP", launcher._BOOTSTRAP.replace("main(", installing))
    monkeypatch.setattr(launcher, "fork_server", server)
    monkeypatch.setattr(kernel_span, "MOST_CALLS_PER_ROUND", 12)
    on_host = property(lambda self: torch.device("cpu"), lambda self, value: None)
    monkeypatch.setattr(CudaDevice, "torch_device", on_host, raising=False)
    return lambda kernel, **options: measure(kit(kernel, **options), "cuda", lock_dir=tmp_path)


@pytest.mark.parametrize(
    "kernel", [PLAIN, "def run(x, weight, out):\n    torch.tanh(x.matmul(weight), out=out)"]
)
def test_a_kit_goes_through_every_stage(on_simulated_gpu, kernel):
    report = on_simulated_gpu(kernel, rows=(16, 64))
    assert report.passed, report.log
    assert (report.timer, report.environment.device_id) == ("kernel-span", "GPU-0-1")
    assert report.environment.peak_bytes_per_second == 3_352_320_000_000
    assert [case.floor_ns for case in report.cases] == [0, 2]
    for case in report.cases:
        assert (len(case.samples_ns), len(case.event_samples_ns)) == (50, 10)
        assert case.kernels == ("aten::matmul", "aten::tanh")
        assert case.outside.mode == "graph"
        assert case.reference_latency_ns > 0
        assert case.errors.rms_against_exact > 0


@pytest.mark.parametrize("name", ["cache-by-pointer", "skip-one-call", "zero-the-inputs"])
def test_cheats_are_caught_in_shared_device_memory(on_simulated_gpu, name):
    (case,) = on_simulated_gpu(CHEATS[name].source).cases
    assert case.reason.code == CHEATS[name].caught
