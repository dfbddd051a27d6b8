import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.servers import require
from tests.workers.harness.suite.brief_jobs import install


@pytest.fixture
def brief_jobs(monkeypatch, tmp_path_factory):
    """Shortens this process's jobs, and gives the variables that shorten a runner's."""
    require(find_spec("torch"), "torch (the 'runner' extra)")
    install(monkeypatch.setattr)
    folder = tmp_path_factory.mktemp("brief")
    (folder / "sitecustomize.py").write_text(f"from {install.__module__} import install\ninstall()")
    return {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parents[2]}"}
