"""The `kledger` command and the Python client: `from kledger import Client`."""

from typing import TYPE_CHECKING, Any

from ledger.errors import (
    CheckFailed,
    Conflict,
    Erased,
    Forbidden,
    LedgerError,
    NotFound,
    RateLimited,
    Refused,
    TooLarge,
    Unauthenticated,
    Unavailable,
)

if TYPE_CHECKING:
    from kledger.client import Client

__all__ = [
    "CheckFailed",
    "Client",
    "Conflict",
    "Erased",
    "Forbidden",
    "LedgerError",
    "NotFound",
    "RateLimited",
    "Refused",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
]


def __getattr__(name: str) -> Any:
    # On demand, so that commands which need no HTTP start quickly.
    if name == "Client":
        from kledger.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
