"""One job on a device at a time, across all processes and users of a host."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workers.harness.errors import Cancelled


@contextmanager
def device_lock(device_id: str, folder: Path | None, cancel: threading.Event) -> Iterator[None]:
    """Waits its turn. The system frees the lock when its holder dies."""
    path = (folder or Path(tempfile.gettempdir())) / f"kernel-ledger-{device_id}.lock"
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
    except FileExistsError:
        descriptor = os.open(path, flags)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if cancel.wait(0.05):
                    raise Cancelled("Cancelled while waiting for the device.") from None
        yield
    finally:
        os.close(descriptor)
