"""Runs the benchmarks, and prints each figure as it is measured."""

import compileall
import importlib
import os
import platform
import tempfile
from pathlib import Path

import click

from benchmarks import release
from benchmarks.workbench import Workbench

USUAL = (
    "commands",
    "appends",
    "proofs",
    "requests",
    "lag",
    "stalls",
    "clients",
    "audits",
    "sources",
    "uploads",
    "shapes",
    "growth",
)
LONG = ("strangers", "searches", "million", "faults")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*USUAL, *LONG]))
@click.option("--rounds", default=5, show_default=True, help="Of each side of a comparison.")
@click.option(
    "--release/--no-release",
    "beside_release",
    default=True,
    help="Also measure the first release, where it has the same benchmark.",
)
def main(names: tuple[str, ...], rounds: int, beside_release: bool) -> None:
    """Run the named benchmarks, or all but the four long ones."""
    for name in [name for name in os.environ if name.startswith("KLEDGER_")]:
        del os.environ[name]
    for package in ("api", "keys", "kledger", "ledger", "workers"):  # as an installation has them
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory(prefix="kledger-bench-") as folder:
        os.environ["XDG_CONFIG_HOME"] = folder
        bench = Workbench(Path(folder), rounds)
        print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {bench.export.name}")
        print("Medians, with [least-most] over the rounds.")
        for name in names or USUAL:
            print(f"\n{name} (load average {os.getloadavg()[0]:.1f})", flush=True)
            importlib.import_module(f"benchmarks.{name}").run(bench)
            if beside_release and name in release.COMPARED:
                release.run_beside(bench, name)


main()
