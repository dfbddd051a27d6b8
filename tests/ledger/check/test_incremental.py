"""`check --incremental` reads what is new, and says what it left unread."""

import json
import shutil

from ledger.db.packed_entries import unpack_entry
from ledger.events import streams
from ledger.log.tables import blobs, event_keys, events
from tests.support.tampering import change_cell, rows_of, unguarded


def test_it_starts_where_the_last_check_passed(any_world, kledger):
    def checked(*options, status=0):
        return kledger("check", *options, status=status, **any_world.environment)

    (run,) = any_world.ingest()
    first = checked("--incremental", "--json")
    assert (first.json["from"], first.json["notRead"]) == (0, [])
    before = any_world.size
    any_world.operator.attest(run, "reproduced", "Agrees.")
    said = checked("--incremental").out
    assert "OK: 1 new event" in said and "Not read: earlier events" in said

    change_cell(any_world, events, {"idx": 5}, "actor", "other")
    unread = checked("--incremental", "--json").json
    assert (unread["from"], unread["projected"], len(unread["notRead"])) == (before + 1, None, 3)
    assert "event 5" in checked(status=1).out
    assert "event 5" in checked("--incremental", status=1).out


def test_damage_among_new_events_fails_every_time(world, kledger):
    kledger("check")
    known = {row["digest"] for row in rows_of(world, blobs)}
    world.ingest()
    last = rows_of(world, events)[-1]
    change_cell(world, events, last, "actor", "other")
    for _ in range(2):
        assert f"event {last['idx']}" in kledger("check", "--incremental", status=1).out
    change_cell(world, events, last, "actor", last["actor"])
    with unguarded(world) as connection:
        connection.execute(blobs.delete().where(blobs.c.digest.not_in(known)))
    assert "missing" in kledger("check", "--incremental", status=1).out


def test_another_history_is_not_taken_for_the_checked_one(world, kledger, web):
    world.ingest()
    fork = web.fork(world)
    world.ingest(1000)
    fork.ingest(2000, 3000)
    kledger("check")
    shutil.copy(world.home.checked, fork.home.checked)
    said = kledger("check", "--incremental", status=1, **fork.environment).out
    assert "no longer holds the tree that was checked" in said


def test_an_unreadable_record_is_named_and_a_full_check_replaces_it(world, kledger):
    world.home.checked.write_bytes(b"\xff")
    assert "A full check writes it again" in kledger("check", "--incremental", status=2).err
    kledger("check")
    assert kledger("check", "--incremental", "--json").json["from"] == world.size


def test_an_earlier_grant_must_be_the_one_that_was_checked(world, kledger):
    world.ingest()
    kledger("check")
    grant = max(row["idx"] for row in rows_of(world, event_keys) if row["key"] == streams.AUTHORITY)
    row = rows_of(world, events)[grant]
    respelt = json.dumps(json.loads(unpack_entry(row["entry"]))).encode()
    change_cell(world, events, row, "entry", respelt)
    said = kledger("check", "--incremental", status=1).out
    assert f"event {grant}: It is not in the tree that was checked" in said


def test_a_row_of_no_erasure_does_not_excuse_a_missing_blob(world, kledger):
    (run,) = world.ingest()
    kledger("check")
    world.operator.attest(run, "reproduced", "Agrees.")
    with world.log.view() as view:
        statement = view.event(view.size - 1).statement
    world.ingest(2000)
    row = {"key": streams.erasure(statement), "idx": world.size - 1}
    with unguarded(world) as connection:
        connection.execute(blobs.delete().where(blobs.c.digest == statement))
        connection.execute(event_keys.insert().values(row))
    assert f"wrongly has its row {row['key']}" in kledger("check", "--incremental", status=1).out


def test_a_blob_is_not_called_erased_while_it_is_stored(world, kledger):
    (run,) = world.ingest()
    world.operator.attest(run, "reproduced", "Agrees.")
    with world.log.view() as view:
        statement = view.event(view.size - 1).statement
    kept = [dict(row) for row in rows_of(world, blobs) if row["digest"] == statement]
    kledger("check")
    world.operator.erase(statement, "Private.")
    with unguarded(world) as connection:
        connection.execute(blobs.insert(), kept)
    assert "erased, but is still stored" in kledger("check", "--incremental", status=1).out
