"""Connections that a test holds open to its own server, and never finishes."""

import socket
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

HOST = "HTTP/1.1\r\nHost: localhost\r\n"
PROOF_BODY = 'Content-Length: 25\r\n\r\n{"subjects":["abcdef12"]}'
# How many of each kind, and what each sends.
SLOW_CLIENTS = {
    "half-sent requests": (300, f"GET /api/v1/runs {HOST}X-Unfinished: "),
    "stalled uploads": (150, f"POST /api/v1/verify {HOST}Content-Length: 1000000\r\n\r\n{{"),
    "waiting reads": (150, f"GET /api/v1/runs?minSize=99999999 {HOST}\r\n" * 20),
    "waiting lookups": (
        150,
        f"GET /api/v1/digests/abcdef12?minSize=99999999 {HOST}\r\n" * 20,
    ),
    "waiting proofs": (150, f"POST /api/v1/proofs?minSize=99999999 {HOST}{PROOF_BODY}" * 20),
    "unread exports": (16, f"GET /api/v1/export {HOST}\r\n"),
}


@contextmanager
def held_open(url, kind):
    number, request = SLOW_CLIENTS[kind]
    with ExitStack() as stack:
        for _ in range(number):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            connection.connect(("127.0.0.1", urlsplit(url).port))
            connection.sendall(request.encode())
        yield
