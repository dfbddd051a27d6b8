import functools
import itertools
import threading
from importlib.util import find_spec

import pytest

from tests.support.servers import require
from tests.workers.harness.suite.kits import PLAIN, write_kit
from workers import harness
from workers.harness import job
from workers.harness.sandbox.policy import LEVELS


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    chosen = any("level" in mark.args[0] for mark in marks)
    wanted = (
        metafunc.definition.path.name == "test_confinement.py" and "level" in metafunc.fixturenames
    )
    if wanted and not chosen:
        metafunc.parametrize("level", LEVELS)


@functools.cache
def _first_allowed(levels):
    """Only the host's refusal is a reason to skip. Any other fault is the harness's own."""
    try:
        return job.require_sandbox(threading.Event())
    except harness.NoSandbox:
        return None


@pytest.fixture
def torch():
    require(find_spec("torch"), "torch (the 'runner' extra)")
    import torch

    return torch


@pytest.fixture
def level():
    """Whichever the host allows, unless a test names one."""


@pytest.fixture
def sandbox(torch, level, monkeypatch):
    if level:
        monkeypatch.setattr(job, "LEVELS", (level,))
    allowed = _first_allowed(job.LEVELS)
    require(allowed, f"a sandbox ({' or '.join(job.LEVELS)})")
    monkeypatch.setattr(job, "require_sandbox", lambda cancel: allowed)  # It saves a sandbox a job.


@pytest.fixture
def measure(sandbox, tmp_path):
    """With a lock of its own and no extra sampling, since no test depends on a quiet device."""

    def measure(kit, device="cpu", *, limits=None, **options):
        limits = harness.Limits(sampling_seconds=0, **(limits or {}))
        if device == "cpu":
            options.setdefault("lock_dir", tmp_path)
        return harness.measure(kit, device, cache_dir=tmp_path / "cache", limits=limits, **options)

    return measure


@pytest.fixture
def kit(tmp_path):
    numbers = itertools.count()
    return lambda kernel=PLAIN, **options: write_kit(
        tmp_path / f"kit-{next(numbers)}", kernel, **options
    )


@pytest.fixture
def run_case(measure, kit):
    """The one case of a kit made from a kernel's source."""

    def run_case(kernel=PLAIN, *, limits=None, **options):
        (case,) = measure(kit(kernel, **options), limits=limits).cases
        return case

    return run_case


@pytest.fixture
def lose_sandbox(monkeypatch):
    """From the call on, the host seems unable to sandbox."""

    def refuse(cancel):
        raise harness.NoSandbox("This host cannot sandbox a kernel.")

    return lambda: monkeypatch.setattr(job, "require_sandbox", refuse)
