"""Interleaved rounds, and the cost of whole commands."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

Measure = Callable[[], float]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def compare(label: str, ours: Measure, baseline: Measure, rounds: int, unit: str) -> None:
    """Times swing on shared machines, so each ratio is of two neighbouring measurements."""
    pairs = []
    for turn in range(rounds):
        first, second = (ours, baseline) if turn % 2 else (baseline, ours)
        measured = first(), second()
        pairs.append(measured if turn % 2 else measured[::-1])
    own, theirs = zip(*pairs, strict=True)
    ratios = [a / b for a, b in pairs]
    report(label, f"{spread(ratios)}×: {spread(own)} against {spread(theirs)} {unit}")


def report(label: str, figures: str) -> None:
    print(f"  {label:<46} {figures}", flush=True)


def spread(values: Sequence[float]) -> str:
    return f"{figure(median(values))} [{figure(min(values))}-{figure(max(values))}]"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_command(
    arguments: Sequence[object], environment: Mapping[str, str], *, watch_memory: bool = False
) -> Cost:
    """Memory is the peak of the process and its children together, shared pages counted once."""
    start, peak, ended = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(
        list(map(str, arguments)), env=os.environ | environment, stdout=subprocess.DEVNULL
    )

    def watch() -> None:
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                peak.append(sum(member.memory_full_info().pss for member in family))

    if watch_memory:
        threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    elapsed, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    ended.set()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(elapsed, usage.ru_utime + usage.ru_stime, max(peak) / 1e6)


def kledger(home: object, *arguments: object, watch_memory: bool = False) -> Cost:
    command = [sys.executable, "-m", "kledger", *arguments]
    return run_command(command, {"KLEDGER_HOME": str(home)}, watch_memory=watch_memory)
