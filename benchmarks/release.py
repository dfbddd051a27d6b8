"""The first release's own benchmarks, run from its commit for comparison."""

import subprocess
import sys

from benchmarks.workbench import Workbench
from tests.support.releases import FORMAT_1, REPOSITORY, checkout

COMPARED = ("commands", "appends", "requests")


def run_beside(bench: Workbench, name: str) -> None:
    folder = bench.new_path()
    if (source := checkout(FORMAT_1, folder / "source")) is None:
        print(f"  This copy lacks commit {FORMAT_1}, so that release is not measured.")
        return
    (folder / "shared").symlink_to(REPOSITORY.parent / "shared")  # the same export
    print(f"\nThe release {FORMAT_1}, on ", end="", flush=True)
    command = [sys.executable, "-m", "benchmarks", "--rounds", str(bench.rounds), name]
    subprocess.run(command, cwd=source, check=True)
