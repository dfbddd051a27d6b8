"""Gives each request an id, and logs and counts it."""

import logging
import re
import secrets
import time

from flask import Flask, Response, g, request

from api import metrics
from api.overload import PROBES
from ledger.stored.json_logging import request_id

HEADER = "X-Request-ID"

_PLAUSIBLE_ID = re.compile(r"[\w.=:-]{1,128}", re.ASCII)
_logger = logging.getLogger("api.requests")


def install(app: Flask) -> None:
    app.before_request(_begin)
    app.after_request(_end)
    app.teardown_request(_forget)


def _begin() -> None:
    given = request.headers.get(HEADER, "")
    request_id.set(given if _PLAUSIBLE_ID.fullmatch(given) else secrets.token_hex(8))
    g.started = time.monotonic()


def _end(response: Response) -> Response:
    status, seconds = response.status_code, time.monotonic() - g.get("started", time.monotonic())
    response.headers[HEADER] = request_id.get() or ""
    metrics.count_request(request.endpoint or "none", status)
    level = _level(status)
    if _logger.isEnabledFor(level):
        fields = {
            "method": request.method,
            "path": request.path[:500],
            "status": status,
            "ms": round(seconds * 1000, 1),
            "client": request.remote_addr,
        }
        if status >= 500 and (failure := g.get("failure")):
            fields |= {"code": failure.code, "detail": failure.message}
        _logger.log(level, "request", extra={"fields": fields})
    return response


def _forget(_error: BaseException | None) -> None:
    request_id.set(None)


def _level(status: int) -> int:
    if status >= 500:
        return logging.WARNING if status == 503 else logging.ERROR
    routine = request.path in (*PROBES, "/readyz") or request.endpoint == "take_heartbeat"
    return logging.DEBUG if routine else logging.INFO
