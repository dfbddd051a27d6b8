import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.workers.harness.probe.replay import lines, replay
from tests.workers.harness.suite.kits import write_kit
from workers.harness.probe import schedule
from workers.harness.probe.stage import CAPTURES, ROOT, Stage, rows_file

# A folder that `probe` wrote on a real card goes here, to be replayed ever after.
SAVED = sorted((Path(__file__).parent / "captures").glob("*/stages.jsonl"))
# A process for each would import torch twice.
IN_THIS_PROCESS = ("sandbox", "awkward", "cheats", "repeats")
HIDING = """
import sys
for name in "flask sqlalchemy msgspec orjson click httpx cryptography ruamel pynvml".split():
    sys.modules[name] = None
"""


@pytest.fixture
def bare_host(tmp_path):
    """The environment of a host that has torch, and none of the ledger's other packages."""
    (tmp_path / "sitecustomize.py").write_text(HIDING)
    return os.environ | {"PYTHONPATH": str(tmp_path)}


def test_on_a_bare_host_the_command_measures_every_example(sandbox, bare_host, tmp_path):
    folder = tmp_path / "new folder"
    command = [sys.executable, "-m", "workers.harness.probe", folder, "--device", "cpu"]
    command += [f"--stage={name}" for name in schedule.STAGES if name not in IN_THIS_PROCESS]
    done = subprocess.run(command, cwd=ROOT, env=bare_host, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + (folder / "log.txt").read_text()
    stages = {line["stage"]: line for line in lines(folder / "stages.jsonl")}
    assert {name: line["status"] for name, line in stages.items()} == {
        name: "skipped" if planned.needs_gpu else "ok"
        for name, planned in schedule.STAGES.items()
        if name not in IN_THIS_PROCESS
    }
    measured = {
        row["name"].split()[0] for row in stages["harness"]["rows"] if row["status"] == "ok"
    }
    assert measured >= {"mlp-cpu", "kernelbench-cpu", "gpumode-cpu"}
    assert "mlp-cpu" in done.stdout
    assert sorted(path.name for path in folder.iterdir()) == sorted(CAPTURES)
    replay(folder)


@pytest.mark.parametrize("name", IN_THIS_PROCESS)
def test_each_other_stage_runs_on_a_cpu(sandbox, tmp_path, monkeypatch, name):
    from workers.harness.probe import jobs

    monkeypatch.setattr(jobs, "EXAMPLES", write_kit(tmp_path / "examples" / "small-cpu").parent)
    module, _, function = schedule.STAGES[name].function.partition(":")
    run = getattr(import_module(f"workers.harness.probe.{module}"), function)
    run(Stage(name, "cpu", tmp_path, tmp_path))
    rows = lines(rows_file(tmp_path, name))
    assert {row["status"] for row in rows} == {"ok"}, rows
    assert ("stale-output" in rows[-1]["detail"]) == (name == "cheats")


def test_a_stage_that_hangs_or_fails_stops_no_other(tmp_path, monkeypatch):
    stages = {"hangs": ("sleep", 0), "dies": ("abort", 200), "raises": ("missing", 200)}
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time, types\n"
        "sys.modules['workers.harness.probe.bad'] = types.SimpleNamespace(\n"
        "    __spec__=None, sleep=lambda _: time.sleep(99), abort=lambda _: os._exit(3))"
    )
    planned = {name: schedule.Planned(f"bad:{f}", s) for name, (f, s) in stages.items()}
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(
        schedule, "STAGES", planned | {"host": schedule.Planned("host:describe_host", 140)}
    )
    results = schedule.run_stages(tmp_path / "out", "cpu", list(schedule.STAGES))
    assert [result["status"] for result in results[:3]] == ["failed"] * 3
    assert results[3]["rows"][0]["name"] == "system"
    shown = schedule.table(results)
    assert all(words in shown for words in ("stopped after", "status 3", "AttributeError"))


def test_the_gpu_tests_need_none_of_the_servers_packages(torch, bare_host):
    here = "tests/workers/harness"
    command = [sys.executable, "-m", "pytest", "--confcutdir", here, f"{here}/test_gpu.py", "--co"]
    environment = bare_host | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_saved_captures_replay(torch):
    if not SAVED:
        pytest.skip("no card's captures have been saved yet")
    for path in SAVED:
        assert replay(path.parent).profiles
