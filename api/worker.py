"""A gunicorn worker that serves with waitress, which buffers slow clients without a thread."""

import os
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from gunicorn.workers.base import Worker
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server

from ledger.settings import Settings

IDLE_SECONDS = 60  # for a connection that neither sends nor reads
MAX_CONNECTIONS = 8000

_LARGEST_OTHER_BODY = 128 << 20  # no route but an ingestion's takes more


class _Threads(ThreadPoolExecutor):
    """As waitress's own dispatcher, but starts a thread only when all others are busy."""

    def add_task(self, channel: HTTPChannel) -> None:
        self.submit(channel.service)


class _Parser(HTTPRequestParser):
    def parse_header(self, header_plus: bytes) -> None:
        """Leaves an oversized body unread, so that the route itself says what its limit is."""
        super().parse_header(header_plus)
        if self.content_length >= self.adj.max_request_body_size:
            self.content_length, self.body_rcv, self.expect_continue = 0, None, False
            self.headers = {**self.headers, "CONNECTION": "close"}


class _Channel(HTTPChannel):
    parser_class = _Parser

    def writable(self) -> bool:
        """A request's thread sends its own reply until it must wait for the reader.

        waitress's loop would meanwhile spin on the socket, and keep the GIL from that thread.
        """
        is_sending = self.requests and self.total_outbufs_len <= self.adj.outbuf_high_watermark
        return bool(self.will_close or (super().writable() and not is_sending))


class BufferingWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        listener = self.sockets[0].sock
        if hasattr(socket, "TCP_USER_TIMEOUT") and listener.family != socket.AF_UNIX:
            # waitress never times out a reply that is in progress, however long it lies unread.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, IDLE_SECONDS * 1000)
        largest = max(Settings.from_environment().max_upload_bytes, _LARGEST_OTHER_BODY)
        watched: dict[int, Any] = {}
        threads: Any = _Threads(self.cfg.threads)
        server: Any = create_server(
            self.wsgi,
            watched,
            _dispatcher=threads,
            sockets=[listener],
            ident="",
            asyncore_use_poll=True,
            connection_limit=_connection_limit(),
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=5,
            recv_bytes=1 << 16,
            inbuf_overflow=1 << 16,  # beyond these, a body waits in a temporary file
            outbuf_overflow=1 << 18,
            outbuf_high_watermark=1 << 20,
            max_request_header_size=1 << 15,
            max_request_body_size=largest + 1,
            clear_untrusted_proxy_headers=False,  # `api.middleware.install` decides whom to believe
            log_socket_errors=False,
        )
        server.channel_class = _Channel
        channels = server.active_channels.values()
        while self.alive and self.ppid == os.getppid():
            self.notify()
            _limit_buffered(list(channels), 2 * largest)
            _serve(watched, 0.5)
        server.del_channel()
        listener.close()
        deadline = time.monotonic() + self.cfg.graceful_timeout
        while time.monotonic() < deadline and any(c.requests or c.writable() for c in channels):
            _serve(watched, 0.05)
        for channel in list(channels):
            channel.handle_close()
        threads.shutdown(wait=False, cancel_futures=True)


def _serve(watched: dict[int, Any], seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        wasyncore.loop(left, use_poll=True, map=watched, count=1)


def _limit_buffered(channels: list[Any], limit: int) -> None:
    """A body is on disk before anyone is authenticated, so the oldest uploads give way."""
    receiving = [channel for channel in channels if channel.request]
    for channel in sorted(receiving, key=lambda channel: -channel.creation_time):
        if channel.request.body_bytes_received > max(limit, 1 << 20):
            channel.will_close = True
        else:
            limit -= channel.request.body_bytes_received


def _connection_limit() -> int:
    """A connection may take a temporary file in each direction, and the database needs some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 3 * MAX_CONNECTIONS if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 2 // 3)
