"""As `growth`, at a million events. It takes about half an hour, and 15 GB of disk."""

from benchmarks import growth
from benchmarks.workbench import Workbench


def run(bench: Workbench) -> None:
    growth.run(bench, (87_000,) * 5)
