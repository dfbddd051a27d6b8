"""Whole commands on the export, against bare signatures."""

import shutil
import sys

import zstandard
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measuring import compare, figure, kledger, report, run_command, seconds
from benchmarks.workbench import Workbench, open_ledger, register_keys, run_digests
from ledger.projections.projector import catch_up


def run(bench: Workbench) -> None:
    key, manifests, home = Ed25519PrivateKey.generate(), bench.manifests, bench.full_home
    public, signatures = key.public_key(), [key.sign(content) for content in manifests]

    def ingest(watch_memory: bool = False):
        empty = bench.new_home()
        cost = kledger(empty, "ingest", bench.export, watch_memory=watch_memory)
        shutil.rmtree(empty)
        return cost

    compare(
        f"ingest and project {len(manifests):,} manifests",
        lambda: ingest().seconds,
        lambda: seconds(lambda: [key.sign(content) for content in manifests]),
        bench.rounds,
        "s",
    )
    report("its peak memory", f"{figure(ingest(watch_memory=True).megabytes)} MB")
    compare(
        "check",
        lambda: kledger(home, "check").seconds,
        lambda: seconds(lambda: list(map(public.verify, signatures, manifests))),
        bench.rounds,
        "s",
    )

    growing = bench.copy_of_full_home()

    def check_new() -> float:
        with open_ledger(growing) as ledger:
            register_keys(ledger, 100)
            catch_up(ledger.log)
        return kledger(growing, "check", "--incremental").seconds

    compare(
        "check 100 new events, against all",
        check_new,
        lambda: kledger(growing, "check").seconds,
        bench.rounds,
        "s",
    )

    with open_ledger(home) as ledger:
        digest, bundle = run_digests(ledger, 1)[0], bench.new_path()
    kledger(home, "bundle", digest, "-o", bundle)
    importing = [sys.executable, "-c", "import cryptography.hazmat.primitives.asymmetric.ed25519"]
    compare(
        "verify a bundle",
        lambda: (
            1000 * kledger(bench.new_path(), "verify", bundle, "--trust", home / "root.vkey")[0]
        ),
        lambda: 1000 * run_command(importing, {}).seconds,
        4 * bench.rounds,
        "ms",
    )

    stored = sum(path.stat().st_size for path in home.glob("ledger.db*")) / 1e6
    with zstandard.open(bench.export) as lines:
        given = len(lines.read()) / 1e6
    report(
        "database size", f"{figure(stored / given)}×: {figure(stored)} against {figure(given)} MB"
    )
