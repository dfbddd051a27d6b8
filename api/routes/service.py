"""What operators and tools ask of the service itself."""

from api.context import projected
from api.routing import API, JSON, get
from api.schemas.log import Health
from ledger.stored.queries.paging import Json


@get(f"{API}/openapi.json", JSON)
def show_openapi() -> Json:
    """This document."""
    from api.openapi import openapi_document  # apispec is slow to import, and rarely needed

    return openapi_document()


@get("/healthz", Health)
def show_health() -> Json:
    """Whether the process answers."""
    return {"ok": True}


@get("/readyz", Health)
def show_readiness() -> Json:
    """Whether the database and the projections can be read."""
    with projected():
        return {"ok": True}
