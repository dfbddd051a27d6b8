"""A view that leans on the cache, or has no snapshot, reads what a plain view reads."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from api import create_app
from ledger.db.database import Lock
from ledger.errors import Unauthenticated
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.projections import tables
from ledger.queries import events, states
from ledger.runtime.ledger import Ledger
from tests.support.deployment import eventually
from tests.support.ledgers import World, fingerprint


def assert_as_plain(world, runs):
    for run in runs:
        state, trail = world.operator.run(run), list(world.operator.trail(run))
        with world.ledger.database.reading() as connection:
            plain = LogView(connection, LogCache())
            assert state == states.past_state(plain, run)
            assert trail == json.loads(json.dumps(events.trail(plain, run, None)["events"]))
        assert world.operator.run(run[:30]) == state  # a prefix is looked up in a snapshot


def test_states_and_trails_follow_every_change_that_outdates_the_memo(any_world):
    world, operator = any_world, any_world.operator
    lab, member = world.member("ingester", name="A lab"), world.member()
    runs = world.ingest(1000, 2000, by=lab)
    environment = next(operator.trail(runs[0]))["index"], operator.run(runs[0])["environment"]
    steps = [
        lambda: member.attest(runs[0], "reproduced", "Yes."),
        lambda: member.attest(runs[0], "could_not_reproduce", "No."),
        lambda: member.report(runs[0], "Odd."),
        lambda: operator.vouch(fingerprint(lab)),
        lambda: operator.retract(runs[1], "Wrong."),
        lambda: operator.erase(environment[1]["digest"], "Private."),
        lambda: operator.erase(operator.key(fingerprint(member))["nameDigest"], "Private."),
        lambda: operator.revoke(fingerprint(lab), "Stolen.", since=environment[0]),
    ]
    for step in steps:
        assert_as_plain(world, runs)
        step()
    assert_as_plain(world, runs)
    assert operator.run(runs[0])["manifest"]["environment"] is None


def test_an_erasure_during_a_read_without_a_snapshot_is_not_damage(any_world):
    member = any_world.member(name="Private")
    name = member.key(fingerprint(member))["nameDigest"]
    with any_world.log.view(snapshot=False) as view:
        assert view.erased == {}
        any_world.operator.erase(name, "Asked for.")
        assert view.blob(name) is None


def test_a_read_without_a_snapshot_cannot_deadlock_with_a_rebuild(tmp_path, postgres_url):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
    with World(tmp_path, postgres_url) as world, ThreadPoolExecutor(1) as pool:
        (run,) = world.ingest()
        with world.ledger.projected(snapshot=False) as view:
            for _ in range(12):  # past the points where the statement is prepared, and planned
                with world.ledger.database.writing(Lock.PROJECTIONS) as rebuild:
                    rebuild.exec_driver_sql(f"LOCK {tables.cursor.name}")
                    state = pool.submit(states.run_state, view, run)
                    asked = partial(rebuild.exec_driver_sql, waiting, (tables.cursor.name,))
                    eventually(lambda asked=asked: asked().scalar(), "the reader to wait")
                    rebuild.exec_driver_sql(f"LOCK {', '.join(tables.metadata.tables)} NOWAIT")
                assert state.result()["digest"] == run


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_a_running_process_forgets_a_history_that_was_given_up(world):
    (run,), database, old = world.ingest(), world.ledger.database.path, world.folder / "old.db"
    one, other = world.member(), world.member()
    copy_database(database, old)
    world.operator.grant(fingerprint(one), "ingester")
    lost = world.member()
    lost.attest(run, "reproduced", "Before.")

    copy_database(old, database)
    world.home.checkpoint.unlink()
    with Ledger.open(world.settings) as ledger:
        elsewhere = world.client(world.operator.signer, create_app(ledger, embedded=True))
        elsewhere.grant(fingerprint(other), "ingester")  # at the index of the lost grant

    roles = [world.client().key(fingerprint(key))["roles"] for key in (one, other)]
    assert roles == [[], ["ingester"]]
    with pytest.raises(Unauthenticated):
        world.client(lost.signer).attest(run, "reproduced", "After.")
    world.assert_sound()


def test_postgresql_finds_the_last_erasure_without_reading_every_event(tmp_path, postgres_url):
    rows_read = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'events'"
    )
    with World(tmp_path, postgres_url) as world:
        with world.ledger.database.writing(Lock.LOG) as connection:
            connection.exec_driver_sql(
                "INSERT INTO events SELECT n, time, 'manifest.recorded', actor, entry "
                "FROM events, generate_series(100, 5000) n WHERE idx = 0; ANALYZE events"
            )
        with world.ledger.database.reading() as connection:
            connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_generic_plan")
            before = connection.exec_driver_sql(rows_read).scalar()
            for _ in range(8):  # the driver prepares a query that is repeated
                assert LogCache().read_tip(connection)[0].erasure is None
            assert connection.exec_driver_sql(rows_read).scalar() - before < 100
