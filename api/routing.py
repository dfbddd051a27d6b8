"""Declares a route once, for Flask and for the OpenAPI document alike."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from flask import Response, g, request
from marshmallow import Schema, ValidationError, fields

from api.context import service
from ledger.errors import Problem, Refused

API = "/api/v1"
JSON = "application/json"

View = TypeVar("View", bound=Callable[..., Any])
# A schema describes JSON. A bare media type stands for content of any other kind.
Content = type[Schema] | str


@dataclass(frozen=True)
class Endpoint:
    method: str
    rule: str
    view: Callable[..., Any]  # its docstring describes the route
    query: Schema | None
    body: Content | None
    replies: Mapping[int, Content] = field(default_factory=dict)
    cacheable: bool = False

    @property
    def name(self) -> str:
        return self.view.__name__

    @cached_property
    def _repeatable(self) -> set[str]:
        declared = self.query.fields if self.query else {}
        return {name for name, kind in declared.items() if isinstance(kind, fields.List)}

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return validated(self.query, {}) if self.query else {}

    def _query(self) -> dict[str, Any]:
        if not request.query_string:
            return self._defaults
        args = request.args
        _refuse_nul(value for _, value in args.items(multi=True))
        # An empty value, as a form sends for a blank field, counts as absent.
        given: dict[str, Any] = {name: value for name, value in args.items() if value}
        for name in self._repeatable & args.keys():
            given[name] = list(filter(None, args.getlist(name)))
        return validated(self.query, given) if self.query else {}

    def serve(self, **path: Any) -> Response:
        _refuse_nul([request.path])
        query = self._query()
        g.cacheable = self.cacheable
        # Writers must wait together, to share a commit.
        with service().turn() if self.method == "GET" else nullcontext():
            result = self.view(**path, **query)
        return result if isinstance(result, Response) else json_response(result)


ENDPOINTS: list[Endpoint] = []


def get(
    rule: str, reply: Content, query: type[Schema] | None = None, *, cacheable: bool = False
) -> Callable[[View], View]:
    """The view takes the path's and the query's fields as keywords.

    A `cacheable` reply depends on its address and on `projected` alone: no clock, host or runner.
    """
    return _declare("GET", rule, query, None, {200: reply}, cacheable)


def post(
    rule: str, body: Content, replies: Mapping[int, Content], query: type[Schema] | None = None
) -> Callable[[View], View]:
    return _declare("POST", rule, query, body, replies)


def import_modules(package: str, folders: Iterable[str]) -> None:
    """Importing a module declares its routes."""
    for module in pkgutil.iter_modules(folders):
        importlib.import_module(f"{package}.{module.name}")


def json_response(value: Any, status: int = 200, mimetype: str = JSON) -> Response:
    """Replies are not dumped through their schemas, which is slow. Tests hold them to those."""
    return Response(msgspec.json.encode(value), status, mimetype=mimetype)


def validated(schema: Schema, given: Any) -> dict[str, Any]:
    try:
        loaded: dict[str, Any] = schema.load(given)
    except ValidationError as error:
        problems = [
            Problem(str(name)[:80], " ".join(said) if isinstance(said, list) else "Not valid.")
            for name, said in list(error.messages_dict.items())[:20]
        ]
        raise Refused("The request is not valid.", problems=problems) from None
    return loaded


def _refuse_nul(texts: Iterable[str]) -> None:
    if any("\0" in text for text in texts):
        raise Refused("The address holds a NUL character.")


def _declare(
    method: str,
    rule: str,
    query: type[Schema] | None,
    body: Content | None,
    replies: Mapping[int, Content],
    cacheable: bool = False,
) -> Callable[[View], View]:
    def register(view: View) -> View:
        schema = query() if query else None
        ENDPOINTS.append(Endpoint(method, rule, view, schema, body, replies, cacheable))
        return view

    return register
