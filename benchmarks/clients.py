"""What slow clients, many clients and a large theft cost everybody else."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

import httpx

from benchmarks.measuring import figure, report
from benchmarks.workbench import Workbench, postgres_url, run_digests
from kledger import Client
from kledger.trust.store import TrustStore
from ledger.log.view import LogView
from ledger.runs.run import read_run
from tests.support.deployment import Deployment, is_projected
from tests.support.ledgers import World, fingerprint
from tests.support.slow_clients import SLOW_CLIENTS, held_open
from tests.support.traffic import attestation

LOAD_SECONDS = 10
LONGEST_WAIT_MS = 2000


def run(bench: Workbench) -> None:
    _measure(bench, "SQLite", "")
    with postgres_url() as url:
        _measure(bench, "PostgreSQL", url)


def _measure(bench: Workbench, name: str, database_url: str) -> None:
    """One API process and one worker, on a ledger that holds the export."""
    with World(bench.new_path(), database_url) as world, Deployment(world) as deployment:
        (run,), ingester = world.ingest(), world.member("ingester")
        ingester.ingest(bench.export)
        deployment.worker().await_output("worker has started")
        url, numbers, runs = deployment.api().url, count(), cycle(run_digests(world.ledger))
        http = httpx.Client(base_url=url, timeout=60, limits=httpx.Limits(max_connections=None))

        def write() -> httpx.Response:
            request = attestation(world.operator.signer, run, f"Number {next(numbers)}.")
            return http.post(f"/api/v1/runs/{run}/attestations", json=request)

        def read() -> httpx.Response:
            return http.get(f"/api/v1/runs/{next(runs)}")  # in turn, so that none is cached

        def ready() -> httpx.Response:
            return http.get("/readyz")

        others = [
            read,
            write,
            lambda: http.post("/api/v1/proofs", json={"subjects": [run], "scope": "state"}),
            ready,
        ]
        for kind, (number, _) in SLOW_CLIENTS.items():
            with held_open(url, kind):
                longest = [max(_milliseconds(ask) for _ in range(10)) for ask in others]
            figures = ", ".join(map(figure, longest))
            report(f"{name}, {number} {kind}", f"read, write, proof, /readyz: {figures} ms at most")
            assert max(longest) < LONGEST_WAIT_MS

        end = time.monotonic() + LOAD_SECONDS

        def keep_asking(ask: Callable[[], httpx.Response]) -> Counter[int]:
            return Counter(ask().status_code for _ in iter(lambda: time.monotonic() < end, False))

        with ThreadPoolExecutor(209) as pool:
            statuses = sum(pool.map(keep_asking, [read] * 200 + [write] * 8 + [ready]), Counter())
        report(f"{name}, 200 readers and 8 writers", f"replies by status: {dict(statuses)}")
        assert statuses.keys() <= {200, 201}

        def write_during(what: str, change: Callable[[], object]) -> None:
            started, waits = time.monotonic(), []
            with ThreadPoolExecutor(1) as pool:
                changing = pool.submit(change)
                while not (waits and changing.done() and is_projected(world)):
                    waits.append(_milliseconds(write))
                    time.sleep(0.2)
                changing.result()
            seconds = time.monotonic() - started
            figures = f"{figure(max(waits))} ms at most, of {len(waits)} in {seconds:.0f} s"
            report(f"{name}, a write while {what} is projected", figures)
            assert max(waits) < LONGEST_WAIT_MS

        operator = Client(url, world.operator.signer, memory=TrustStore())
        with world.log.view() as view:
            protocol = _commonest_protocol(view, run_digests(world.ledger))
        write_during("an erasure", lambda: operator.erase(protocol, "Named a person."))
        write_during("a theft", lambda: operator.revoke(fingerprint(ingester), "Stolen.", since=0))


def _commonest_protocol(view: LogView, runs: list[str]) -> str:
    """Erasing it changes thousands of runs."""
    return Counter(read_run(view, run).facts.protocol for run in runs).most_common(1)[0][0]


def _milliseconds(ask: Callable[[], httpx.Response]) -> float:
    started = time.monotonic()
    ask().raise_for_status()
    return 1000 * (time.monotonic() - started)
