"""The OpenAPI document, generated from the routes and their marshmallow schemas."""

import inspect
import re
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin

from api import problems
from api.routing import ENDPOINTS, JSON, Content, Endpoint
from api.schemas.common import Problem

_VARIABLE = re.compile(r"<(?:(\w+):)?(\w+)>")
_ERRORS = {
    "GET": (400, 404, 409, 410, 500, 503),
    "POST": (400, 401, 403, 404, 409, 410, 413, 429, 500, 503),
}
_MEANING_OF_VARIABLE = {
    "run": "A digest, an upstream id, a prefix of either, or an external id.",
    "digest": "A digest or a prefix of one, with or without `sha256:`.",
    "comparisonKey": "A comparison key or a prefix of one.",
    "fingerprint": "As `ssh-keygen -l` prints it.",
}


@cache
def openapi_document() -> dict[str, Any]:
    spec = APISpec(
        "Kernel Ledger",
        version("kernel-ledger"),
        "3.1.0",
        plugins=[MarshmallowPlugin()],
        info={"description": "A provenance ledger for GPU-kernel benchmark runs."},
    )
    for endpoint in ENDPOINTS:
        path = _VARIABLE.sub(lambda match: f"{{{_camel(match[2])}}}", endpoint.rule)
        spec.path(path, operations={endpoint.method.lower(): _operation(endpoint)})
    return spec.to_dict()


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(endpoint.view) or "").partition("\n\n")
    parameters: list[dict[str, Any]] = [
        {
            "in": "path",
            "name": _camel(name),
            "description": _MEANING_OF_VARIABLE.get(_camel(name), ""),
            "schema": {"type": "integer", "minimum": 0} if kind == "int" else {"type": "string"},
        }
        for kind, name in _VARIABLE.findall(endpoint.rule)
    ]
    if endpoint.query:
        parameters.append({"in": "query", "schema": endpoint.query})
    responses = {
        status: {"content": {problems.MEDIA_TYPE: {"schema": Problem}}}
        for status in _ERRORS[endpoint.method]
    } | {status: {"content": _content(reply)} for status, reply in endpoint.replies.items()}
    operation = {
        "operationId": _camel(endpoint.name),
        "tags": [endpoint.view.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": {
            str(status): responses[status] | {"description": HTTPStatus(status).phrase}
            for status in sorted(responses)
        },
    }
    if endpoint.body:
        operation["requestBody"] = {"required": True, "content": _content(endpoint.body)}
    return operation


def _content(content: Content) -> dict[str, Any]:
    if isinstance(content, str):
        return {media_type: {} for media_type in content.split()}
    return {JSON: {"schema": content}}


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)
