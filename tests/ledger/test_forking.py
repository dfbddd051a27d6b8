"""Each use of a second core gives what the plain path gives."""

import json
import os
import subprocess
import sys

import pytest

from ledger.log.tables import event_keys, events
from ledger.projections import tables
from tests.support import manifests
from tests.support.ledgers import World
from tests.support.tampering import change_cell, rows_of, unguarded

# A process of its own, since only one with a single thread forks.
COMMAND = """
import os, sys
from kledger import cli
from kledger.cli.commands import ingest
from ledger.ingest import preparation
from ledger.check import log, ranges
ingest._WORTH_A_FORK = preparation._WORTH_A_FORK_BYTES = 0
preparation.BLOCK_RECORDS = log.EVENTS_PER_STEP = ranges.EVENTS_PER_STEP = 20
os.sched_getaffinity = lambda pid: {0, 1}
os.register_at_fork(after_in_parent=lambda: print("forked", file=sys.stderr))
cli.main()
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def forking(world, *arguments, status=0):
    command = [sys.executable, "-c", COMMAND, *map(str, arguments), "--json"]
    done = subprocess.run(
        command, env=os.environ | world.environment, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "forked" in done.stderr) == (status, True), done.stderr
    return json.loads(done.stdout), done.stderr


def test_a_forked_ingestion_and_check_equal_the_plain_ones(any_world, tmp_path):
    path = manifests.write_export(tmp_path / "export.jsonl", runs=100)
    with path.open("a") as export:
        export.write('{"table": "novelties", "row": {}}\n')
    last = any_world.size - 1
    outcome, said = forking(any_world, "ingest", path)
    assert "novelties" in said
    with World(tmp_path / "plain") as plain:
        assert plain.operator.ingest(path)["runs"] == outcome["runs"]
        bodies = [
            [e["body"] | {"seen": None} for e in w.operator.events(after=last)]
            for w in (plain, any_world)
        ]
        assert bodies[0] == bodies[1]
    assert any_world.problems() == []
    assert forking(any_world, "check")[0]["projected"] == any_world.size

    change_cell(any_world, tables.members, rows_of(any_world, tables.members)[0], "rank", 99)
    (problem,) = forking(any_world, "check", status=1)[0]["problems"]
    assert [f"{problem['where']}: {problem['detail']}"] == any_world.problems()


def test_each_range_of_a_forked_check_finds_what_the_plain_one_does(world, tmp_path):
    world.operator.ingest(manifests.write_export(tmp_path / "export.jsonl", runs=30))
    middle = world.size // 2

    def assert_found(place):
        (problem,) = forking(world, "check", status=1)[0]["problems"]
        assert [f"{problem['where']}: {problem['detail']}"] == world.problems()
        assert problem["where"].startswith(place)

    # Each fault comes before the previous one, and so is the one to name.
    with unguarded(world) as connection:
        connection.execute(event_keys.insert().values(key="stray", idx=5))
    assert_found("table event_keys")
    for index in (middle, middle - 1):
        change_cell(world, events, {"idx": index}, "actor", "other")
        assert_found(f"event {index}")
    change_cell(world, events, {"idx": 0}, "entry", b"{}")
    assert_found("event 0")


def test_a_refusal_in_the_child_keeps_its_causes(world, tmp_path):
    path = manifests.write_export(tmp_path / "export.jsonl", runs=1500)
    with path.open("a") as export:
        export.write('{"table": "projects", "row": {"manifest": {}}}\n')
    size = world.size
    (problem,) = forking(world, "ingest", path, status=2)[0]["error"]["errors"]
    assert ("/kind" in problem["where"], world.size) == (True, size)


def test_a_missing_ledger_is_named_before_a_large_file_is_refused(world, tmp_path):
    path = manifests.write_export(tmp_path / "export.jsonl", runs=5)
    with path.open("a") as export:
        export.write('{"table": "projects", "row": {"manifest": {}}}\n')
        export.write(" " * (1 << 20))  # a small file is read at once
    for file in world.home.path.glob("ledger.db*"):
        file.unlink()
    assert forking(world, "ingest", path, status=2)[0]["error"]["code"] == "no-ledger"
