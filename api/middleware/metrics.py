"""Prometheus metrics.

What can be read from the ledger is read at each scrape, so that every process gives the same
answer. The rest is summed over the processes that share PROMETHEUS_MULTIPROC_DIR.
"""

import math
import os
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ledger.errors import LedgerError
from ledger.queries.ledger import clock_skew, projection_lag
from ledger.queries.reruns import lease_expiries, queue_depth
from ledger.runtime.broker import celery_app, waiting_messages
from ledger.runtime.ledger import Ledger
from ledger.witnesses.cosignatures import witness_status

_OWN = CollectorRegistry()
_REQUESTS = Counter("kledger_http_requests", "Requests.", ["route", "status"], registry=_OWN)
APPEND_SECONDS = Histogram(
    "kledger_append_seconds",
    "From handing a write to the log until it is durable, waiting included.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_OWN,
)

_celery_app = cache(celery_app)
_requests_of = cache(_REQUESTS.labels)


def count_request(route: str, status: int) -> None:
    _requests_of(route, status).inc()


def exposition(ledger: Ledger) -> bytes:
    registry = CollectorRegistry()
    registry.register(_LedgerCollector(ledger))
    if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_OWN)
    return generate_latest(registry)


class _LedgerCollector(Collector):
    """A figure that cannot be read is left out, never given as 0."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def collect(self) -> Iterator[Metric]:
        try:
            stored = list(self._stored())
        except LedgerError:
            stored = []
        yield from stored
        yield _gauge("database_up", "Whether the database could be read.", bool(stored))
        try:
            waiting = waiting_messages(_celery_app(self._ledger.home))
        except Exception:  # each transport has errors of its own
            waiting = None
        yield _gauge("broker_up", "Whether the broker answered.", waiting is not None)
        if waiting is not None:
            yield _gauge("broker_queue_depth", "Messages that wait for a worker.", waiting)

    def _stored(self) -> Iterator[Metric]:
        ledger = self._ledger
        saved = ledger.guard.load()
        with ledger.log.view() as view:
            now = ledger.log.clock()
            lag = projection_lag(view, now)
            yield _gauge("log_size", "Events in the log.", view.size)
            yield _gauge("projection_lag_events", "Events not yet projected.", lag.events)
            yield _gauge("projection_lag_seconds", "Age of the first of those.", lag.seconds)
            about = "The last event's time less the clock's. Above 0, the clock was or is wrong."
            yield _gauge("clock_skew_seconds", about, skew := clock_skew(view, now))
            jumped = ledger.clock_guard.is_jump(now, now + timedelta(seconds=skew))
            yield _gauge("clock_jumped", "Whether writes are refused for the clock.", jumped)
            refusing = ledger.guard.fault(saved, view) is not None
            yield _gauge("rolled_back", "Whether the database lacks signed events.", refusing)
            depth = GaugeMetricFamily("kledger_rerun_queue_depth", "Open reruns.", labels=["state"])
            for state, count in queue_depth(view).items():
                depth.add_metric([state], count)
            yield depth
            expiries = lease_expiries(view)
            yield CounterMetricFamily("kledger_lease_expiries", "Leases taken back.", expiries)
        about = "Since a witness last cosigned. Infinite if it never did."
        ages = GaugeMetricFamily("kledger_witness_age_seconds", about, labels=["witness"])
        for witness in witness_status(ledger):
            age = math.inf if witness.time is None else max(now.timestamp() - witness.time, 0)
            ages.add_metric([witness.name], age)
        yield ages


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"kledger_{name}", about, value)
