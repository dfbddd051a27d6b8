"""As `growth`, at a million events. It needs several gigabytes of disk."""

from benchmarks import growth
from benchmarks.workbench import Workbench


def run(bench: Workbench) -> None:
    growth.run(bench, (87_000,) * 5)
