"""The Celery application. Tasks are thin: a message only says "look at the log"."""

from functools import cache

from ledger.settings import Settings
from ledger.stored.broker import PROJECT_TASK, celery_app
from ledger.stored.home import Home
from ledger.stored.projections.projector import catch_up
from ledger.stored.service import Ledger

SWEEP_SECONDS = 2.0

app = celery_app(Home(Settings.from_environment()))
# The sweep makes a lost message harmless, and picks up what local commands appended.
# `workers.sweep` runs each entry here by itself, with no broker.
app.conf.beat_schedule = {"sweep": {"task": PROJECT_TASK, "schedule": SWEEP_SECONDS}}


@cache
def _ledger() -> Ledger:
    """Opened on first use, in the process that runs the task."""
    return Ledger.open(Settings.from_environment())


@app.task(name=PROJECT_TASK)  # type: ignore[untyped-decorator]
def project() -> None:
    catch_up(_ledger().log)
