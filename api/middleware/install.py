"""What the application needs as a server, and not inside a local command."""

import logging
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask
from werkzeug.middleware.proxy_fix import ProxyFix

from api.middleware import limits, metrics, request_log
from api.middleware.reply_cache import ReplyCache
from ledger.errors import Unavailable
from ledger.runtime.broker import TaskNotifier
from ledger.runtime.json_logging import log_as_json
from ledger.runtime.ledger import Ledger
from ledger.settings import Settings

_logger = logging.getLogger(__name__)


def install(app: Flask, ledger: Ledger) -> None:
    settings = ledger.settings
    log_as_json(settings.log_level)
    ledger.require_log_key()
    try:
        ledger.require_latest()
    except Unavailable as error:  # reads still work, and writes resume once it is put right
        _logger.error("%s", error)
    ledger.log.after_commit.append(TaskNotifier(ledger.home).wake)
    ledger.log.record_duration = metrics.APPEND_SECONDS.observe
    ledger.database.close()  # a server may fork now, and must not share connections
    request_log.install(app)
    cached = ReplyCache(app.wsgi_app, ledger, limits.install(app, settings.max_requests))
    served = behind_proxies(request_log.logged(cached), settings)
    app.wsgi_app = served  # type: ignore[method-assign,assignment]


def behind_proxies(app: WSGIApplication, settings: Settings) -> WSGIApplication:
    """Anyone can send X-Forwarded-* headers, so they count only where proxies are declared."""
    if prefix := settings.path_prefix.rstrip("/"):
        app = _under(prefix, app)
    if settings.proxies:
        # Each proxy adds to X-Forwarded-For, but replaces the other headers.
        app = ProxyFix(app, x_for=settings.proxies, x_proto=1, x_host=1, x_prefix=1)
    return app


def _under(prefix: str, app: WSGIApplication) -> WSGIApplication:
    """Links carry the prefix. Requests need not: proxies may strip it, and probes lack it."""

    def mounted(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if f"{path}/".startswith(f"{prefix}/"):
            environ["PATH_INFO"] = path.removeprefix(prefix) or "/"
        environ["SCRIPT_NAME"] = prefix
        return app(environ, start_response)

    return mounted
