"""Runs that are described together share work, and come out as each does alone."""

from ledger.projections.description import describe_runs
from ledger.runs.run import read_run
from tests.support import manifests


def test_a_group_of_runs_equals_each_alone(world):
    path = manifests.write_export(world.folder / "export.jsonl", runs=40)
    digests = world.operator.ingest(path)["runs"]
    world.operator.erase(world.operator.run(digests[0])["workload"]["digest"], "Private.")
    world.operator.retract(digests[1], "Wrong.")
    with world.log.view() as view:
        together = list(describe_runs(view, digests))
        for digest, one in zip(digests, together, strict=True):
            assert [one] == list(describe_runs(view.at(view.size), [digest]))
            assert one.run == read_run(view.at(view.size), digest)
    assert {one.names.get("workload") is None for one in together} == {True, False}
