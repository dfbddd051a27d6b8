"""A thousand kills under load on both databases. It raises if anything is lost."""

import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from benchmarks.measuring import report
from benchmarks.workbench import Workbench
from tests.support.ledgers import World
from tests.support.servers import PostgresServer, RedisServer
from tests.support.storm import Storm

SEEDS = range(2026, 2030)  # new ledgers for each
ROUNDS = 25  # each kills four of the service's processes, and PostgreSQL and Redis where used


def run(bench: Workbench) -> None:
    for seed in SEEDS:
        _run_both(bench, seed)


def _run_both(bench: Workbench, seed: int) -> None:
    """Both at once, since much of the time goes on waiting."""
    with (
        PostgresServer() as postgres,
        RedisServer() as redis,
        World(bench.new_path()) as laptop,
        World(bench.new_path(), postgres.create_database()) as server,
        ThreadPoolExecutor(2) as pool,
    ):
        storms = {
            pool.submit(_timed, Storm(laptop, seed)): "SQLite, embedded broker",
            pool.submit(_timed, Storm(server, seed, postgres, redis)): "PostgreSQL, Redis",
        }
        for done in as_completed(storms):
            _report(storms[done], *done.result())


def _timed(storm: Storm) -> tuple[Storm, float]:
    started = time.monotonic()
    storm.run(ROUNDS)
    return storm, time.monotonic() - started


def _report(name: str, storm: Storm, seconds: float) -> None:
    traffic = storm.traffic
    report(f"{name}: kills", f"{storm.struck.total()}: {dict(storm.struck)}")
    report("  events, all checked", f"{storm.world.size:,}, in {seconds:.0f} s")
    report("  receipts, all kept", f"{len(traffic.receipts):,}")
    report("  checkpoints seen, none in conflict", f"{len(traffic.every_checkpoint()):,}")
    report("  requests sent again", f"{traffic.failures:,}")
    report("  reruns, all over", f"{dict(storm.reruns)}; {storm.lease_expiries} leases expired")
