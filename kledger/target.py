"""The ledger that a command acts on: the one at KLEDGER_URL, or the home's.

Both are reached through a `Client`. For the home, its requests go straight to the application in
this process, so local and remote commands cannot drift apart.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from keys.ed25519 import Signer
from kledger import console
from ledger.errors import Refused
from ledger.settings import Settings
from ledger.stored.home import Home

if TYPE_CHECKING:
    from kledger.client import Client
    from ledger.stored.service import Ledger


def home() -> Home:
    return Home(Settings.from_environment())


def is_remote() -> bool:
    return bool(Settings.from_environment().url)


def signer(key: Path | None, default: Path | None = None) -> Signer:
    """The key that `--key` names, or else `default`, or else the operator key."""
    path = key or default or home().operator_key
    if key is None and not path.exists():
        raise Refused(
            f"There is no key at {path}. Name one with --key FILE. `kledger key new` makes one.",
            code="no-key",
        )
    return home().signer(path.expanduser())


@contextmanager
def local_ledger(command: str) -> Iterator["Ledger"]:
    """For commands that need the database itself."""
    from ledger.stored.service import Ledger

    require_local(command)
    with Ledger.open(Settings.from_environment()) as ledger:
        yield ledger


def require_local(command: str) -> None:
    if is_remote():
        raise Refused(f"`kledger {command}` acts on a home, not on KLEDGER_URL. Unset that.")


@contextmanager
def connect(key: Signer | None = None) -> Iterator["Client"]:

    from kledger.client import Client

    if is_remote():
        with Client(Settings.from_environment().url, key) as client:
            yield client
        return
    from api import create_app
    from kledger.in_process import in_process

    with local_ledger("") as ledger:
        catch_up(ledger)
        transport = in_process(create_app(ledger, embedded=True))
        with Client("http://localhost", key, retries=0, transport=transport) as client:
            yield client


def catch_up(ledger: "Ledger") -> None:
    from ledger.stored.projections import projector

    with console.progress() as update:
        projector.catch_up(ledger.log, lambda done, total: update("Projecting", done, total))
