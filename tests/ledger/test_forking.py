"""Each use of a second core gives what the plain path gives."""

import json
import os
import subprocess
import sys

import pytest

from ledger.stored.projections import tables
from tests.support import manifests
from tests.support.ledgers import World
from tests.support.tampering import change_cell, rows_of

# A process of its own, since only one with a single thread forks.
COMMAND = """
import os, sys
from kledger import cli
from kledger.commands import ingest
from ledger.pure import preparation
from ledger.stored.check import projections
ingest._WORTH_A_FORK = preparation._WORTH_A_FORK_BYTES = projections._WORTH_A_FORK = 0
preparation.BLOCK_RECORDS = 20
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
    outcome, said = forking(any_world, "ingest", path)
    assert "novelties" in said
    with World(tmp_path / "plain") as plain:
        assert plain.operator.ingest(path)["runs"] == outcome["runs"]
        bodies = [[e["body"] for e in w.operator.events(after=3)] for w in (plain, any_world)]
        assert bodies[0] == bodies[1]
    assert any_world.problems() == []
    assert forking(any_world, "check")[0]["projected"] == any_world.size

    change_cell(any_world, tables.members, rows_of(any_world, tables.members)[0], "rank", 99)
    (problem,) = forking(any_world, "check", status=1)[0]["problems"]
    assert [f"{problem['where']}: {problem['detail']}"] == any_world.problems()


def test_a_refusal_in_the_child_keeps_its_causes(world, tmp_path):
    path = manifests.write_export(tmp_path / "export.jsonl", runs=1500)
    with path.open("a") as export:
        export.write('{"table": "projects", "row": {"manifest": {}}}\n')
    size = world.size
    (problem,) = forking(world, "ingest", path, status=2)[0]["error"]["errors"]
    assert ("/kind" in problem["where"], world.size) == (True, size)
