"""One process that is both a Celery worker and its periodic sweep: `python -m workers`."""

import os
import warnings

from celery.beat import EmbeddedService
from celery.exceptions import SecurityWarning

from workers.app import SWEEP_SECONDS, app

if __name__ == "__main__":
    # Celery's worry about root is pickled messages, which are not accepted.
    os.environ.setdefault("C_FORCE_ROOT", "1")
    warnings.simplefilter("ignore", SecurityWarning)
    EmbeddedService(app, max_interval=SWEEP_SECONDS, thread=True).start()
    flags = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(["--quiet", "worker", "--pool=solo", "--loglevel=WARNING", *flags])
