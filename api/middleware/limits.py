"""Limits on requests in progress. Past one, the reply is 503 rather than an ever longer queue."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext

from flask import Flask, g, request

from ledger.errors import Unavailable

PROBES = ("/healthz", "/metrics")  # wanted most when the service is in trouble
MAX_EXPORTS = 24  # each holds a thread for as long as its reader takes
MAX_LARGE_PROOFS = 8  # that wait or run. Each holds a thread, and its body in memory
READ_WAIT_SECONDS = 10.0
PROOF_WAIT_SECONDS = 5.0  # most take milliseconds, so a burst of them is served

_SPARE_THREADS = 16 + MAX_EXPORTS
_READS_BY_POST = ("/verify", "/api/v1/verify", "/api/v1/proofs", "/api/v1/blob-batches")


class Limit:
    def __init__(self, size: int, message: str, wait_seconds: float = 0) -> None:
        self._slots = threading.BoundedSemaphore(size)
        self._message, self._wait_seconds = message, wait_seconds

    def acquire(self, *, wait: bool = True) -> None:
        if not self._slots.acquire(timeout=self._wait_seconds if wait else 0):
            raise Unavailable(f"{self._message} Try again.", code="overloaded")

    def release(self) -> None:
        self._slots.release()

    @contextmanager
    def slot(self, *, wait: bool = True) -> Iterator[None]:
        self.acquire(wait=wait)
        try:
            yield
        finally:
            self.release()


class ProofLimiter:
    """Anyone may ask for a proof, and a large one takes seconds of CPU, so those queue apart."""

    def __init__(self, size: int) -> None:
        message = "Too many proofs are being made or checked."
        self._small, self._large = (Limit(n, message, PROOF_WAIT_SECONDS) for n in (size, 1))
        self._large_queue = Limit(MAX_LARGE_PROOFS, message)
        self.large_bodies = Limit(MAX_LARGE_PROOFS, message)

    @contextmanager
    def place(self, *, large: bool = False) -> Iterator[None]:
        """Read the body and wait for projections first, or a slow request keeps the slot."""
        queue = self._large_queue.slot() if large else nullcontext()
        with queue, (self._large if large else self._small).slot():
            yield


class ExportLimiter:
    """Exports take turns to make their next piece, so that together they use one thread's CPU."""

    def __init__(self) -> None:
        self._open = Limit(MAX_EXPORTS, "Too many exports are being downloaded.")
        self._making = threading.Lock()

    def paced(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Raises at once if there is no slot. Closing the result frees it."""
        started = self._paced(pieces)
        next(started)
        return started

    def _paced(self, pieces: Iterator[bytes]) -> Generator[bytes, None, None]:
        with self._open.slot():
            piece: bytes | None = b""
            while piece is not None:
                yield piece
                with self._making:
                    piece = next(pieces, None)


def threads_for(limit: int) -> int:
    """A server with fewer threads queues requests itself, where they cannot be refused."""
    return 2 * limit + _SPARE_THREADS


def install(app: Flask, limit: int) -> Limit:
    """Returns the limit on reads. Writes have their own, so reads go on while the log is locked."""
    reads = Limit(limit, "The service is overloaded.", READ_WAIT_SECONDS)
    writes = Limit(limit, "The service is overloaded.")

    @app.before_request
    def acquire() -> None:
        if request.path not in PROBES:
            is_write = request.method == "POST" and not request.path.startswith(_READS_BY_POST)
            taken = writes if is_write else reads
            taken.acquire()
            g.limit = taken

    @app.teardown_request
    def release(_error: BaseException | None) -> None:
        if taken := g.pop("limit", None):
            taken.release()

    return reads


_SHORT_SECONDS = 0.05


class ReadLock:
    """Runs short SQLite reads one after another, since switching threads costs more than they do.

    It only saves CPU, so a read goes ahead without it once the holder has taken 50 ms.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken_at: float | None = None

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._acquire():
            yield
            return
        self._taken_at = time.monotonic()
        try:
            yield
        finally:
            self._taken_at = None
            self._lock.release()

    def _acquire(self) -> bool:
        while (since := self._taken_at) is None or time.monotonic() - since < _SHORT_SECONDS:
            if self._lock.acquire(timeout=_SHORT_SECONDS):
                return True
        return False
