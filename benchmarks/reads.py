"""The time that the application takes over one read, with no network in the way."""

import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from unittest.mock import patch

import sqlalchemy as sa

from api import create_app
from benchmarks.workbench import open_ledger, run_digests
from ledger.projections.tables import runs
from ledger.runtime.json_logging import log_as_json


def reader(home: Path) -> Callable[[Sequence[str]], float]:
    """Gives the median milliseconds of GETs for some paths."""
    log_as_json("error")  # or each request would print a line
    http = create_app(open_ledger(home)).test_client()

    @patch("api.middleware.reply_cache._LARGEST_REPLY", 0)  # or every repeat would be a cache hit
    def milliseconds(paths: Sequence[str]) -> float:
        times = []
        for path in paths:
            start = time.perf_counter()
            if (status := http.get(f"/api/v1/{path}").status_code) != 200:
                raise AssertionError(f"{path} answered {status}.")
            times.append(1000 * (time.perf_counter() - start))
        return median(times)

    return milliseconds


def usual_reads(home: Path) -> dict[str, list[str]]:
    with open_ledger(home) as ledger, ledger.log.view() as view:
        digests = run_digests(ledger, 200)
        indices = random.Random(0).sample(range(view.size), 200)
        near_the_end = view.connection.scalar(sa.select(runs.c.run).order_by("run").offset(50))
    return {
        "run state": [f"runs/{digest}" for digest in digests],
        "trail": [f"runs/{digest}/trail" for digest in digests],
        "inclusion proof": [f"proofs/inclusion?index={index}" for index in indices],
        "search for a common word": ["runs?q=kernel"] * 20,
        "search for a rare word": [f"runs?q={number}&limit=1" for number in range(5000, 5020)],
        "search that finds nothing": ["runs?q=absent"] * 20,
        "last page of the runs": [f"runs?cursor={near_the_end}"] * 20,
    }
