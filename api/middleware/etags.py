"""ETags: of a reply's content or, before any work is done, of the ledger's position."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from wsgiref.types import WSGIEnvironment

from werkzeug.http import parse_etags

from ledger.runtime.ledger import Position

POSITION = "kledger.position"  # in the environment of a request whose reply depends on nothing else

Address = tuple[str, str]

_version = cache(version)


def of_content(content: bytes) -> str:
    return f'"{sha256(content).hexdigest()[:32]}"'


def of_position(environ: WSGIEnvironment, position: Position) -> str:
    """The release counts too, since another may word the same state otherwise."""
    return of_content(ascii((_version("kernel-ledger"), position, address_of(environ))).encode())


def holds(environ: WSGIEnvironment, tag: str, *, wildcard: bool = True) -> bool:
    """A weak comparison, since a proxy that compresses a reply weakens its tag."""
    if "HTTP_IF_NONE_MATCH" not in environ:
        return False
    held = parse_etags(environ["HTTP_IF_NONE_MATCH"])
    return wildcard if held.star_tag else held.contains_weak(tag.removeprefix("W/").strip('"'))


def address_of(environ: WSGIEnvironment) -> Address:
    return environ.get("PATH_INFO", ""), environ.get("QUERY_STRING", "")
