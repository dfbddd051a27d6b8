"""Slow, idle and many clients, against the real server."""

import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from api.middleware.limits import MAX_EXPORTS
from tests.support import manifests
from tests.support.deployment import Deployment
from tests.support.slow_clients import HOST, SLOW_CLIENTS, held_open
from tests.support.traffic import attestation


def test_slow_clients_leave_room_for_the_others(any_world):
    world = any_world
    (run,) = world.ingest()
    with Deployment(world) as deployment, httpx.Client(timeout=30) as http:
        url = deployment.api().url
        for kind in SLOW_CLIENTS:
            with held_open(url, kind):
                request = attestation(world.operator.signer, run, kind)
                replies = [
                    http.get(f"{url}/api/v1/runs/{run}"),
                    http.post(f"{url}/api/v1/runs/{run}/attestations", json=request),
                    http.get(f"{url}/api/v1/runs/{run}/bundle"),
                    http.get(f"{url}/readyz"),
                ]
                assert [reply.status_code for reply in replies] == [200, 201, 200, 200], kind


def test_a_reader_that_starts_late_gets_every_reply_whole(world):
    """Together they pass the socket's buffers, so the server's loop has to send the rest."""
    with Deployment(world) as deployment:
        url = httpx.URL(deployment.api().url)
        body = httpx.get(url.join("/api/v1/openapi.json")).raise_for_status().content
        number, request = (16 << 20) // len(body), f"GET /api/v1/openapi.json {HOST}"
        with socket.create_connection((url.host, url.port), timeout=30) as connection:
            last = f"{request}Connection: close\r\n\r\n"
            connection.sendall((f"{request}\r\n" * (number - 1) + last).encode())
            time.sleep(1)
            assert connection.makefile("rb").read().count(body) == number


def test_many_readers_and_writers_get_no_503(any_world):
    world = any_world
    (run,), signer = world.ingest(), world.operator.signer
    limits = httpx.Limits(max_connections=None)
    with Deployment(world) as deployment, httpx.Client(timeout=60, limits=limits) as http:
        address = f"{deployment.api().url}/api/v1/runs/{run}"

        def ask(number):
            if number % 26:
                return [http.get(address).status_code for _ in range(2)]
            requests = (attestation(signer, run, f"{number}/{n}") for n in range(2))
            return [http.post(f"{address}/attestations", json=r).status_code for r in requests]

        with ThreadPoolExecutor(208) as pool:
            statuses = Counter(status for found in pool.map(ask, range(208)) for status in found)
    assert statuses == {200: 400, 201: 16}


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_that_waits_for_its_reader_holds_no_connection(any_world, tmp_path, format):
    any_world.operator.ingest(manifests.write_export(tmp_path / "export.jsonl", runs=3))
    app = any_world.public_app()
    pool, client = app.extensions["kledger"].ledger.database.engine.pool, app.test_client()
    replies = [client.get(f"/api/v1/export?format={format}") for _ in range(MAX_EXPORTS + 1)]
    assert [reply.status_code for reply in replies] == [200] * MAX_EXPORTS + [503]
    for piece in replies[0].response:
        assert piece and pool.checkedout() == 0
    for reply in replies:
        reply.close()
    assert client.get("/api/v1/export").status_code == 200
