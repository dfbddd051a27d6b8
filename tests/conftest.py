"""Settings and fixtures that every test shares."""

import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.servers",
    "tests.support.ledgers",
    "tests.support.mirrors",
]

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def pytest_configure():
    # No test may reach the developer's own ledger or keys, whatever the scope of its fixtures.
    for name in list(os.environ):
        if name.startswith("KLEDGER_") and not name.startswith("KLEDGER_TEST_"):
            del os.environ[name]
    os.environ.pop("SSH_AUTH_SOCK", None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_cuda():
        pytest.skip("needs torch and a CUDA device")


def _has_cuda():
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real records and published vectors, which lies beside the repository."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return path
