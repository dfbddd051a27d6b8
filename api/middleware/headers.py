"""Headers that every reply gets: an ETag for caches, and CORS headers."""

from flask import Flask, Response, request

from api.middleware import etags

# There are no cookies or tokens for another site to borrow, so every origin may ask.
_ALWAYS = (
    ("Access-Control-Allow-Origin", "*"),
    ("Access-Control-Expose-Headers", "*"),
)
_PREFLIGHT = (
    ("Access-Control-Allow-Methods", "GET, HEAD, POST"),
    ("Access-Control-Allow-Headers", "*"),
    ("Access-Control-Max-Age", "86400"),
)


def install(app: Flask) -> None:
    app.after_request(_finish)


def _finish(response: Response) -> Response:
    headers, environ = response.headers, request.environ
    for name, value in _ALWAYS:
        headers.set(name, value)
    headers.set("X-Content-Type-Options", "nosniff")
    method = environ["REQUEST_METHOD"]
    if method == "OPTIONS":
        headers.extend(_PREFLIGHT)
    elif method in ("GET", "HEAD") and response.status_code in (200, 304):
        tag = headers.get("ETag")  # a route that streams must set its own
        if tag is None and etags.POSITION in environ:
            headers.add("ETag", tag := etags.of_position(environ, environ[etags.POSITION]))
        elif tag is None and response.is_sequence:
            headers.add("ETag", tag := etags.of_content(response.get_data()))
        headers.setdefault("Cache-Control", "no-cache")
        if tag and etags.holds(environ, tag):
            response.status_code = 304  # Werkzeug then sends no body
    return response
