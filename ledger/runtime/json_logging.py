"""Service logs: one JSON object a line, on stderr."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from ledger.encoding.times import format_instant

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# These say much at the level `info`, and little of use.
_CHATTY = ("alembic", "celery", "httpx", "kombu")


class JsonFormatter(logging.Formatter):
    """A record's `fields`, given as `extra={"fields": {...}}`, become members of the object."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_instant(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _encodable(record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if identifier := request_id.get():
            line["requestId"] = identifier
        if record.exc_info:
            line["exception"] = _encodable(self.formatException(record.exc_info))
        return msgspec.json.encode(line).decode()


def log_as_json(level: str) -> None:
    """For a service's process. Does nothing where logging is set up already."""
    root = logging.getLogger()
    if root.handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    if root.level == logging.INFO:
        for name in _CHATTY:
            logging.getLogger(name).setLevel(logging.WARNING)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
