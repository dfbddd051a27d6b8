"""Hundreds of kills under load on both databases. It raises if anything is lost."""

import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from benchmarks.measuring import report
from benchmarks.workbench import Workbench
from tests.support.ledgers import World
from tests.support.servers import PostgresServer, RedisServer
from tests.support.storm import Storm

SEED = 2026
ROUNDS = 26  # each kills four of the service's processes, and PostgreSQL and Redis where used


def run(bench: Workbench) -> None:
    """Both at once, since much of the time goes on waiting."""
    with PostgresServer() as postgres, RedisServer() as redis, ThreadPoolExecutor(2) as pool:
        storms = [
            pool.submit(_storm, bench, "SQLite, embedded broker"),
            pool.submit(_storm, bench, "PostgreSQL, Redis", postgres, redis),
        ]
        for storm in as_completed(storms):
            storm.result()


def _storm(bench: Workbench, name: str, postgres=None, redis=None) -> None:
    started = time.monotonic()
    with World(bench.new_path(), postgres.create_database() if postgres else "") as world:
        storm = Storm(world, SEED, postgres, redis)
        storm.run(ROUNDS)
        size = world.size
    traffic = storm.traffic
    report(f"{name}: kills", f"{storm.struck.total()}: {dict(storm.struck)}")
    report("  events, all checked", f"{size:,}, in {time.monotonic() - started:.0f} s")
    report("  receipts, all kept", f"{len(traffic.receipts):,}")
    report("  checkpoints seen, none in conflict", f"{len(traffic.every_checkpoint()):,}")
    report("  requests sent again", f"{traffic.failures:,}")
    report("  reruns, all over", f"{dict(storm.reruns)}; {storm.lease_expiries} leases expired")
