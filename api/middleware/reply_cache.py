"""Answers a repeated read without Flask, while the log and its projections stand still."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from api.middleware.etags import POSITION, Address, address_of, holds
from api.middleware.limits import Limit
from api.middleware.request_log import ENDPOINT
from ledger.errors import LedgerError
from ledger.runtime.ledger import Ledger, Position

MAX_BYTES = 64 << 20

_LARGEST_REPLY = 1 << 20
_ENTRY_OVERHEAD = 2000  # its headers and Python's objects


class _Reply(NamedTuple):
    endpoint: str
    tag: str
    headers: list[tuple[str, str]]
    body: bytes


class ReplyCache:
    """Holds replies of one position. Each is served only after the database confirms that one."""

    def __init__(self, app: WSGIApplication, ledger: Ledger, reads: Limit) -> None:
        self._app, self._ledger, self._reads = app, ledger, reads
        self._held: tuple[Position | None, dict[Address, _Reply]] = None, {}
        self._bytes = 0
        self._storing = threading.Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET":
            return self._app(environ, start_response)
        position, replies = self._held
        reply = replies.get(address_of(environ))
        if reply is None or not self._is_current(position):
            return self._fetch(environ, start_response)
        environ[ENDPOINT] = reply.endpoint
        if holds(environ, reply.tag):
            headers = [each for each in reply.headers if not each[0].startswith("Content-")]
            start_response("304 NOT MODIFIED", headers)
            return []
        start_response("200 OK", list(reply.headers))
        return [reply.body]

    def _is_current(self, position: Position | None) -> bool:
        try:
            with self._reads.slot(wait=False):
                if self._ledger.position() == position:
                    return True
        except LedgerError:
            return False  # the route meets the same error, and explains it
        with self._storing:
            if self._held[0] == position:
                self._held = None, {}  # they may hold erased text
        return False

    def _fetch(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started: list[Any] = []

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            started[:] = status, list(headers)
            return start_response(status, headers, *error)

        content = self._app(environ, start)
        if POSITION not in environ or not started[0].startswith("200"):
            return content
        body = b"".join(content)
        getattr(content, "close", lambda: None)()
        if len(body) <= _LARGEST_REPLY:
            reply = _Reply(environ[ENDPOINT], dict(started[1])["ETag"], started[1], body)
            self._store(environ[POSITION], address_of(environ), reply)
        return [body]

    def _store(self, position: Position, address: Address, reply: _Reply) -> None:
        size = len(reply.body) + sum(map(len, address)) + _ENTRY_OVERHEAD
        with self._storing:
            if self._held[0] != position or self._bytes + size > MAX_BYTES:
                self._held, self._bytes = (position, {}), 0
            self._held[1][address] = reply
            self._bytes += size
