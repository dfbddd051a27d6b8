"""The operations, cards, authors and projects that the runs have."""

from api.context import projected
from api.routing import API, get
from api.schemas import lists as schemas
from api.schemas.common import ReadQuery
from ledger.queries import catalogue
from ledger.queries.paging import Json


@get(f"{API}/operations", schemas.OperationPage, schemas.OperationsQuery, cacheable=True)
def list_operations(min_size: int, cursor: str | None, limit: int, **wanted: str) -> Json:
    """Operations, with how many runs each has on each card."""
    with projected(min_size) as view:
        return catalogue.list_operations(view, cursor, limit, **wanted)


@get(f"{API}/operations/<operation>", schemas.Operation, schemas.OperationQuery, cacheable=True)
def show_operation(
    operation: str, min_size: int, cursor: str | None, limit: int, card: str | None = None
) -> Json:
    """An operation's best claim and best verified run, for each card and workload."""
    with projected(min_size) as view:
        return catalogue.show_operation(view, operation, cursor, limit, card)


@get(f"{API}/hardware", schemas.CardPage, ReadQuery, cacheable=True)
def list_hardware(min_size: int) -> Json:
    """The cards that runs were measured on, the most common first."""
    with projected(min_size) as view:
        return catalogue.list_cards(view)


@get(f"{API}/authors", schemas.PersonPage, schemas.PeopleQuery, cacheable=True)
def list_authors(min_size: int, cursor: str | None, limit: int, **wanted: str) -> Json:
    """The authors that the runs' manifests name."""
    with projected(min_size) as view:
        return catalogue.list_people(view, "author", cursor, limit, **wanted)


@get(f"{API}/projects", schemas.PersonPage, schemas.PeopleQuery, cacheable=True)
def list_projects(min_size: int, cursor: str | None, limit: int, **wanted: str) -> Json:
    """The repositories that the runs' kernels come from."""
    with projected(min_size) as view:
        return catalogue.list_people(view, "project", cursor, limit, **wanted)
