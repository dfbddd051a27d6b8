"""Runs the application under gunicorn: `python -m api.server ADDRESS PROCESSES`."""

import atexit
import gc
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from api import create_app
from api.middleware.limits import threads_for
from ledger.errors import LedgerError
from ledger.runtime.json_logging import log_as_json
from ledger.settings import Settings

_logger = logging.getLogger("api")


class _RootLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages the way of all others."""

    def setup(self, cfg: object) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class Server(BaseApplication):  # type: ignore[misc]
    """The application is made before the fork, so a worker can restart during an outage."""

    def __init__(self, app: Flask, **options: object) -> None:
        self._app, self._options = app, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older releases have no control socket
                self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app


def main(address: str, processes: str) -> None:
    scratch = _scratch_folder()
    # prometheus_client reads this as it is imported, which `create_app` brings about.
    os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", scratch)
    try:
        app = create_app()
    except LedgerError as error:
        log_as_json("error")
        _logger.error("%s", error)
        sys.exit(1)
    gc.freeze()  # or each full collection would walk all that was imported
    gc.set_threshold(10_000)
    threads = threads_for(Settings.from_environment().max_requests)
    Server(
        app,
        bind=address,
        workers=int(processes),
        worker_class="api.worker.BufferingWorker",
        threads=threads,  # started only as needed
        worker_tmp_dir=scratch,
        logger_class=_RootLogger,
        loglevel="warning",
        post_worker_init=lambda _worker: _logger.info("An API process has started."),
        graceful_timeout=10,
        control_socket_disable=True,
    ).run()


def _scratch_folder() -> str:
    """In memory where possible: on a full disk, touching a mapped file kills the process."""
    memory = Path("/dev/shm")
    owner, parent = os.getpid(), memory if os.access(memory, os.W_OK) else None
    folder = tempfile.mkdtemp(prefix=f"kledger-{owner}-", dir=parent)

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # not a forked worker
            shutil.rmtree(folder, ignore_errors=True)

    return folder


if __name__ == "__main__":
    main(*sys.argv[1:])
