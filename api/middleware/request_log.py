"""Gives each request an id, and logs and counts it."""

import logging
import random
import re
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, g, request
from werkzeug.wsgi import get_path_info

from api.middleware import metrics
from api.middleware.limits import PROBES
from ledger.runtime.json_logging import request_id

HEADER = "X-Request-ID"
ENDPOINT = "kledger.endpoint"  # in a request's environment: the name of the route that answered

_FAILURE = "kledger.failure"
_ROUTINE = (*PROBES, "/readyz")
_PLAUSIBLE_ID = re.compile(r"[\w.=:-]{1,128}", re.ASCII)
_logger = logging.getLogger("api.requests")


def install(app: Flask) -> None:
    """Has Flask say what `logged`, which is outside it, cannot see."""

    @app.after_request
    def report(response: Response) -> Response:
        request.environ.update({ENDPOINT: request.endpoint, _FAILURE: g.get("failure")})
        return response


def logged(app: WSGIApplication) -> WSGIApplication:
    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        given, started = environ.get("HTTP_X_REQUEST_ID", ""), time.monotonic()
        identifier = given if _PLAUSIBLE_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            _record(environ, int(status[:3]), time.monotonic() - started)
            return start_response(status, [*headers, (HEADER, identifier)], *error)

        request_id.set(identifier)
        try:
            return app(environ, start)
        finally:
            request_id.set(None)

    return serve


def _record(environ: WSGIEnvironment, status: int, seconds: float) -> None:
    endpoint, path = environ.get(ENDPOINT), get_path_info(environ)
    metrics.count_request(endpoint or "none", status)
    level = _level(status, routine=path in _ROUTINE or endpoint == "take_heartbeat")
    if _logger.isEnabledFor(level):
        fields = {
            "method": environ["REQUEST_METHOD"],
            "path": path[:500],
            "status": status,
            "ms": round(seconds * 1000, 1),
            "client": environ.get("REMOTE_ADDR"),
        }
        if status >= 500 and (failure := environ.get(_FAILURE)):
            fields |= {"code": failure.code, "detail": failure.message}
        _logger.log(level, "request", extra={"fields": fields})


def _level(status: int, routine: bool) -> int:
    if status >= 500:
        return logging.WARNING if status == 503 else logging.ERROR
    return logging.DEBUG if routine else logging.INFO
