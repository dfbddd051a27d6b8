"""Proofs cost CPU and need no key, so only a few are made at once."""

import io

import pytest

from api.middleware import limits


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/api/v1/verify", lambda run: {"data": run}),
        ("POST", "/api/v1/proofs", lambda run: {"json": {"subjects": [run]}}),
        ("POST", "/verify", lambda run: {"data": {"text": run}}),
        ("GET", "/verify?digest={}", lambda run: {}),
        ("GET", "/api/v1/digests/{}", lambda run: {}),
        ("GET", "/api/v1/runs/{}/bundle", lambda run: {}),
    ],
)
def test_one_too_many_is_told_to_come_back(world, monkeypatch, method, path, body):
    monkeypatch.setattr(limits, "PROOF_WAIT_SECONDS", 0)
    (run,), app = world.ingest(), world.public_app(max_proofs=1)
    world.assert_sound()
    client = app.test_client()

    def ask():
        return client.open(path.format(run), method=method, **body(run))

    with app.extensions["kledger"].proof_limiter.place():
        refused = ask()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert client.get(f"/api/v1/runs/{run}").status_code == 200
    assert [ask().status_code for _ in range(2)] == [200, 200]


def test_large_proofs_and_bodies_leave_room_for_small_ones(world, monkeypatch):
    monkeypatch.setattr(limits, "PROOF_WAIT_SECONDS", 0)
    monkeypatch.setattr(limits, "MAX_LARGE_PROOFS", 1)
    (run,), app = world.ingest(), world.public_app(max_proofs=1)
    world.assert_sound()
    client, limiter = app.test_client(), app.extensions["kledger"].proof_limiter
    large = io.BytesIO(b"x" * 600_000)

    def statuses():
        large.seek(0)
        replies = [
            client.post("/api/v1/verify", input_stream=large),
            client.post("/api/v1/verify", data=run),
            client.get(f"/api/v1/runs/{run}/bundle"),
        ]
        return [reply.status_code for reply in replies]

    with limiter.place(large=True):
        assert statuses() == [503, 200, 200]
    with limiter.large_bodies.slot():
        assert (statuses(), large.tell()) == ([503, 200, 200], 0)
    assert statuses() == [200, 200, 200]
