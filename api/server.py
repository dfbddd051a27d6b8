"""Runs the application under gunicorn: `python -m api.server ADDRESS PROCESSES`."""

import sys

from flask import Flask
from gunicorn.app.base import BaseApplication

from api import create_app

# Writers that wait in threads share a commit, so threads matter more than processes.
THREADS = 32


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, address: str, processes: int) -> None:
        self._options = {
            "bind": address,
            "workers": processes,
            "worker_class": "gthread",
            "threads": THREADS,
            "loglevel": "warning",
            "graceful_timeout": 10,
            "control_socket_disable": True,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older releases have no control socket
                self.cfg.set(name, value)

    def load(self) -> Flask:
        return create_app()


if __name__ == "__main__":
    Server(sys.argv[1], int(sys.argv[2])).run()
