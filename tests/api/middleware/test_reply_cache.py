"""A cached reply is never older than the ledger."""

import pytest
from flask import request_started

from api.middleware import reply_cache
from ledger.db.database import Lock
from ledger.projections import projector
from tests.support.ledgers import fingerprint


@pytest.fixture
def reader(any_world):
    """Reads through an application that writes nothing, and counts what reaches its routes."""
    app, routed = any_world.public_app(), []
    http = app.test_client()

    def read(path, **headers):
        before = len(routed)
        reply = http.get(f"/api/v1/{path}", headers=headers)
        reply.was_cached = len(routed) == before
        return reply

    with request_started.connected_to(lambda _: routed.append(None), app):
        yield read
    app.extensions["kledger"].ledger.database.close()


def test_a_repeated_read_is_the_same_without_the_route(any_world, reader):
    (run,) = any_world.ingest()
    any_world.assert_sound()
    first, again = reader(f"runs/{run}"), reader(f"runs/{run}", **{"X-Request-ID": "mine"})
    assert (first.was_cached, again.was_cached, again.data) == (False, True, first.data)
    assert again.headers["X-Request-ID"] == "mine"
    assert not reader(f"runs/{run}?at={any_world.size}").was_cached
    for held in (first.headers["ETag"], "*"):
        assert reader(f"runs/{run}", **{"If-None-Match": held}).status_code == 304
    for _ in range(2):
        assert reader("runs/ffffffffffff", **{"If-None-Match": "*"}).status_code == 404


def test_a_correction_is_served_once_it_is_projected(any_world, reader):
    (run,) = any_world.ingest()
    any_world.assert_sound()
    held = {"If-None-Match": reader(f"runs/{run}").headers["ETag"]}
    any_world.operator.retract(run, "Wrong.")
    projector.catch_up(any_world.log)
    assert reader(f"runs/{run}", **held).json["retracted"]


def test_erased_text_is_gone_even_before_the_erasure_is_projected(any_world, reader):
    member = any_world.member("ingester", name="A private name")
    (run,) = any_world.ingest(by=member)
    name = member.key(fingerprint(member))["nameDigest"]
    before = reader(f"runs/{run}/trail")
    assert b"A private name" in before.data
    operator = any_world.client(any_world.operator.signer, app := any_world.public_app())
    operator.erase(name, "Private.")
    app.extensions["kledger"].ledger.database.close()
    after = reader(f"runs/{run}/trail", **{"If-None-Match": before.headers["ETag"]})
    assert (after.status_code, after.json["asOf"]) == (200, before.json["asOf"])
    assert b"A private name" not in after.data


def test_a_rebuild_empties_the_cache(any_world, reader):
    (run,) = any_world.ingest()
    any_world.assert_sound()
    reader(f"runs/{run}")
    with any_world.ledger.database.writing(Lock.PROJECTIONS) as connection:
        projector.reset(connection)
    projector.catch_up(any_world.log)
    assert not reader(f"runs/{run}").was_cached


def test_a_full_cache_starts_again(any_world, reader, monkeypatch):
    monkeypatch.setattr(reply_cache, "MAX_BYTES", 1)
    first, second = any_world.ingest(1000, 2000)
    any_world.assert_sound()
    cached = [reader(f"runs/{run}").was_cached for run in (first, first, second, first)]
    assert cached == [False, True, False, False]
