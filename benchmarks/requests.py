"""Reads and attestations over HTTP from 32 clients, against a bare route on the same server."""

import sys
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import httpx

from benchmarks.measuring import compare, kledger, report, run_command, spread
from benchmarks.serving import load, served, settle
from benchmarks.workbench import (
    Workbench,
    attestation,
    open_ledger,
    postgres_url,
    register_keys,
    run_digests,
)

_PREPARED = 6000  # more than one round can post, since a repeat would be cheaper


def run(bench: Workbench) -> None:
    _measure(bench, "SQLite", {"KLEDGER_HOME": str(bench.copy_of_full_home())})
    home, backup = bench.copy_of_full_home(), bench.new_path()
    kledger(home, "backup", backup)
    with postgres_url() as url:
        environment = {"KLEDGER_HOME": str(home), "KLEDGER_DATABASE_URL": url}
        run_command([sys.executable, "-m", "kledger", "restore", backup], environment)
        _measure(bench, "PostgreSQL", environment)


def _measure(bench: Workbench, database: str, environment: dict[str, str]) -> None:
    home, url = environment["KLEDGER_HOME"], environment.get("KLEDGER_DATABASE_URL", "")
    with open_ledger(Path(home), url) as ledger:
        runs, keys = run_digests(ledger, 10_000), register_keys(ledger, 2000)
    signers, subjects, notes, p99s = cycle(keys), cycle(runs), count(), []

    def posts(number: int) -> list[tuple[str, str]]:
        made = ((run, attestation(next(signers), run, f"Note {next(notes)}.")) for run in subjects)
        return [(run, envelope.to_bytes().decode()) for run, envelope in islice(made, number)]

    with served(environment) as address:

        def rate(requests: list[str]) -> float:
            settle(address)
            return load(address, requests, bench.folder).rate

        def attest() -> float:
            requests = [f"/api/v1/runs/{run}/attestations {body}" for run, body in posts(_PREPARED)]
            measured = load(address, requests, bench.folder)
            if measured.requests > _PREPARED:
                raise AssertionError("Prepare more attestations: some were sent twice.")
            p99s.append(measured.p99_ms)
            return measured.rate

        def first_reads(paths: list[str]) -> float:
            run, body = posts(1)[0]  # a new event empties the cache
            httpx.post(f"{address}/api/v1/runs/{run}/attestations", content=body).raise_for_status()
            settle(address)
            measured = load(address, paths, bench.folder)
            if measured.requests > len(paths):
                raise AssertionError("Some runs were read twice.")
            return measured.rate

        def repeated_reads(paths: list[str]) -> float:
            settle(address)
            with httpx.Client(base_url=address) as client:
                for path in paths:
                    client.get(path).raise_for_status()
            return load(address, paths, bench.folder).rate

        for name, suffix in (("run state", ""), ("trail", "/trail")):
            paths, bare = [f"/api/v1/runs/{run}{suffix}" for run in runs], partial(rate, ["/bare/"])
            for kind, reads in (
                ("first read", partial(first_reads, paths)),
                ("read before", partial(repeated_reads, paths[:500])),
            ):
                compare(f"{name}, {kind}, {database}", reads, bare, bench.rounds, "a second")
        bare = partial(rate, [f"/bare/ {posts(1)[0][1]}"])
        compare(f"attestations, {database}", attest, bare, bench.rounds, "a second")
        report("their p99", f"{spread(p99s)} ms")
