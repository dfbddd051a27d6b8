"""What ten times the export costs for each event, against one export. Records are generated."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import mean

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measuring import compare, figure, kledger, report
from benchmarks.reads import reader, usual_reads
from benchmarks.serving import served
from benchmarks.workbench import EXPORT_RUNS, Workbench, open_ledger
from tests.support.manifests import write_export


def run(bench: Workbench, runs_of_files: tuple[int, ...] = (10 * EXPORT_RUNS,)) -> None:
    small, large = _Sized(bench, (EXPORT_RUNS,)), _Sized(bench, runs_of_files)
    for command in ("ingest", "check", "rebuild", "backup", "mirror"):
        (base, base_seconds, _), (cost, seconds, megabytes) = (
            sized.cost(command) for sized in (small, large)
        )
        figures = (
            f"{figure(cost / base)}×: {figure(cost)} against {figure(base)} signatures an event"
        )
        times = f"{figure(seconds)} s against {figure(base_seconds)} s"
        report(f"{command}, {large.size:,} events", f"{figures}; {times}; {figure(megabytes)} MB")
    readers = [(reader(sized.home), usual_reads(sized.home)) for sized in (large, small)]
    for name in readers[0][1]:
        compare(name, *(partial(read, paths[name]) for read, paths in readers), bench.rounds, "ms")
    shutil.rmtree(large.home)


class _Sized:
    def __init__(self, bench: Workbench, runs_of_files: tuple[int, ...]) -> None:
        self._bench, self.home = bench, bench.new_home()
        self._files = [
            write_export(bench.new_path().with_suffix(".zst"), runs, seed)
            for seed, runs in enumerate(runs_of_files)
        ]

    @property
    def size(self) -> int:
        with open_ledger(self.home) as ledger, ledger.log.view() as view:
            return view.size

    def cost(self, command: str) -> tuple[float, float, float]:
        """CPU time an event, in signatures timed all along; then seconds and megabytes.

        Minutes pass between the two sizes, so the machine's speed has to be taken out.
        """
        target = self._bench.new_path()
        with ExitStack() as stack:
            arguments = {"ingest": self._files, "backup": [target]}.get(command, [])
            if command == "mirror":
                url = stack.enter_context(served({"KLEDGER_HOME": str(self.home)}))
                arguments = [url, target, "--trust", self.home / "root.vkey"]
            samples = stack.enter_context(_signature_times())
            cost = kledger(self.home, command, *arguments, watch_memory=True)
        shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
        return cost.cpu_seconds / self.size / mean(samples), cost.seconds, cost.megabytes


@contextmanager
def _signature_times() -> Iterator[list[float]]:
    key, samples, ended = Ed25519PrivateKey.generate(), [], threading.Event()

    def sample() -> None:
        while not ended.wait(0.1):
            start = time.thread_time()
            for _ in range(50):
                key.sign(bytes(1024))
            samples.append((time.thread_time() - start) / 50)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()
