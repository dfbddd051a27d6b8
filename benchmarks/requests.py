"""Reads and attestations over HTTP from 32 clients, against a bare route on the same server."""

import sys
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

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
        runs, keys = run_digests(ledger), register_keys(ledger, 2000)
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

        # Each request is for another run, so no cache could answer.
        for name, suffix in (("run state", ""), ("trail", "/trail")):
            reads = partial(rate, [f"/api/v1/runs/{run}{suffix}" for run in runs])
            bare = partial(rate, ["/bare/"])
            compare(f"{name}, {database}", reads, bare, bench.rounds, "a second")
        bare = partial(rate, [f"/bare/ {posts(1)[0][1]}"])
        compare(f"attestations, {database}", attest, bare, bench.rounds, "a second")
        report("their p99", f"{spread(p99s)} ms")
