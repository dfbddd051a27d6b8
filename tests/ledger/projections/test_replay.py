"""Whatever is done to a ledger, projecting it step by step equals replaying it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keys.ed25519 import PrivateKey
from ledger.check.projections import projected_rows
from ledger.errors import CheckFailed, NotFound, Refused
from ledger.projections import projector, tables
from tests.support import manifests
from tests.support.ledgers import World, fingerprint
from tests.support.tampering import change_cell, rows_of

COHORTS = [manifests.bundle([3000, 1000, 1000, 2000], rows=r, reproducible=r == 2) for r in (1, 2)]
DOCUMENTS = [
    *COHORTS,
    *(run for cohort in COHORTS for run in cohort["runs"]),
    *(cohort[part][0] for cohort in COHORTS for part in ("workloads", "operations")),
]
ACTIONS = (
    *("ingest",) * 4,
    *("retract", "reinstate", "supersede", "dispute", "resolve_dispute"),
    *("attest", "attest", "withdraw", "hide", "steal", "rotate", "erase"),
)
numbers = st.integers(0, 99)
commands = st.lists(st.tuples(st.sampled_from(ACTIONS), numbers, numbers), min_size=8, max_size=20)


def act(world, actors, runs, action, a, b):
    actor, run = actors[a % len(actors)], runs[b % len(runs)]
    notes = [event["index"] for event in world.operator.events(type="attestation.added")] or [0]
    match action:
        case "ingest":
            runs += actor.ingest(world.file(DOCUMENTS[b % len(DOCUMENTS)]))["runs"]
        case "supersede":
            actor.supersede(run, runs[a % len(runs)], "Newer.")
        case "attest":
            actor.attest(run, "reproduced", f"Note {a}.")
        case "withdraw":
            actor.withdraw(notes[b % len(notes)])
        case "hide":
            actor.hide(notes[b % len(notes)], "Spam.")
        case "steal":
            world.root.revoke(fingerprint(actor), "Stolen.", since=b % world.size)
        case "rotate":
            actors.append(world.client(PrivateKey.generate()))
            actor.rotate(actors[-1].signer)
        case "erase":
            trail = list(world.operator.trail(run))
            event = trail[a % len(trail)]
            blob = event["body"].get("reason") or event.get("statement") or run
            world.operator.erase(blob, f"Private {b}.")
        case _:
            getattr(actor, action)(run, f"Reason {a}.")


def dump(world):
    with world.ledger.database.reading() as connection:
        return {t.name: list(projected_rows(connection, t)) for t in tables.metadata.sorted_tables}


@settings(max_examples=25)
@given(commands)
def test_incremental_projection_equals_a_replay(steps):
    with tempfile.TemporaryDirectory() as folder, World(Path(folder)) as world:
        actors = [world.member("maintainer", "ingester") for _ in range(2)]
        runs = actors[0].ingest(world.file(DOCUMENTS[2]))["runs"]
        seen = []
        for step in steps:
            with suppress(Refused, NotFound):
                act(world, actors, runs, *step)
            seen.append(world.operator.run(runs[step[2] % len(runs)]))
        incremental = dump(world)
        projector.rebuild(world.log)
        assert dump(world) == incremental
        assert world.problems() == []
        if not list(world.operator.events(type="blobs.erased")):  # erasure changes the past too
            for state in seen:
                assert world.operator.run(state["digest"], at=state["asOf"]) == state


def test_the_size_of_a_step_makes_no_difference(any_world, monkeypatch):
    path = manifests.write_export(any_world.folder / "export.jsonl", runs=30)
    first = any_world.operator.ingest(path)["runs"][0]
    any_world.operator.retract(first, "Wrong.")
    whole = dump(any_world)
    monkeypatch.setattr(projector, "EVENTS_PER_STEP", 7)
    assert projector.rebuild(any_world.log) == any_world.size
    assert dump(any_world) == whole


def test_projections_of_another_version_are_rebuilt(any_world, monkeypatch):
    (run,) = any_world.ingest()
    change_cell(any_world, tables.members, rows_of(any_world, tables.members)[0], "rank", 9)
    monkeypatch.setattr(tables, "VERSION", "next")
    assert any_world.operator.run(run)["rank"] == 1


def test_dropped_projections_come_back(any_world):
    (run,) = any_world.ingest()
    with any_world.ledger.database.engine.begin() as connection:
        tables.sort_keys.drop(connection)
    assert any_world.operator.run(run)["rank"] == 1


def test_a_damaged_cursor_stops_the_projector_until_a_rebuild(world):
    change_cell(world, tables.cursor, rows_of(world, tables.cursor)[0], "size", 2)
    with pytest.raises(CheckFailed, match="kledger rebuild"):
        projector.catch_up(world.log)
    projector.rebuild(world.log)
    world.assert_sound()


def test_a_log_that_many_runs_cite_is_flagged_on_all_of_them(world):
    def cite(times):
        documents = [manifests.run(ns=ns, log=b"the same log") for ns in times]
        return world.operator.ingest(world.file(documents))["runs"]

    early = cite(range(1, 10))
    assert list(world.operator.runs(finding="shared-log")) == []
    before = world.operator.run(early[0])
    late = cite([10])
    assert {run["digest"] for run in world.operator.runs(finding="shared-log")} == {*early, *late}
    assert world.operator.run(early[0], at=before["asOf"]) == before
