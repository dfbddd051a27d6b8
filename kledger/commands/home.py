"""Commands that make or repair a home."""

import click

from kledger import console, target
from kledger.commands import command
from ledger.errors import Refused
from ledger.settings import Settings


@command("kledger init --origin ledger.example.org")
@click.option("--origin", help="The ledger's name: its address, without the scheme.")
@click.option("--encrypt", is_flag=True, help="Put a passphrase on the root and operator keys.")
def init(origin: str | None, encrypt: bool) -> None:
    """Create a ledger, with its root, log and operator keys."""
    from ledger.stored.commands.creation import create_ledger
    from ledger.stored.queries.ledger import ledger_identity
    from ledger.stored.service import Ledger

    target.require_local("init")
    with Ledger(Settings.from_environment()) as ledger:
        create_ledger(ledger, origin, new_passphrase() if encrypt else None)
        with ledger.log.view() as view:
            identity = ledger_identity(view)
    home = ledger.home
    files = {"root": home.root_key, "operator": home.operator_key, "log": home.log_key}
    console.result(
        identity | {"keyFiles": {name: str(path) for name, path in files.items()}},
        [
            f"Created the ledger {identity['origin']} in {ledger.database}.",
            "Auditors need only its root key:",
            f"  {identity['rootKey']}",
            f"The service never reads {home.root_key.parent}. Back it up, and keep it private.",
        ],
    )


@command("kledger rebuild")
def rebuild() -> None:
    """Drop the projections, and replay them from the log."""
    from ledger.stored.projections import projector

    with target.local_ledger("rebuild") as ledger, console.progress() as update:
        size = projector.rebuild(ledger.log, lambda done, total: update("Replaying", done, total))
    console.result({"size": size}, [f"Replayed {console.count(size, 'event')}."])


@command("kledger migrate")
@click.option("--init", "origin", metavar="ORIGIN", help="Create the ledger if there is none.")
def migrate(origin: str | None) -> None:
    """Bring the database and the projections up to this release. Stop the service first."""
    from ledger.stored import migrations
    from ledger.stored.commands.creation import create_ledger
    from ledger.stored.database import Lock
    from ledger.stored.service import Ledger

    target.require_local("migrate")
    with Ledger(Settings.from_environment()) as ledger:
        if origin is not None and ledger.revision() is None:
            create_ledger(ledger, origin)
            console.say(f"Created the ledger {origin} in {ledger.database}.")
        before = ledger.existing_revision()
        with ledger.database.writing(Lock.LOG) as connection:
            migrations.upgrade(connection)
        target.catch_up(ledger)
    change = "already" if before == migrations.HEAD else f"now, and had {before}"
    console.result(
        {"from": before, "schema": migrations.HEAD},
        [f"{ledger.database} has schema {migrations.HEAD} {change}."],
    )


def new_passphrase() -> bytes:
    home = target.home()
    passphrase = home.passphrase("New passphrase: ")
    if not passphrase:
        raise Refused("Type a passphrase at a terminal, or set KLEDGER_PASSPHRASE_FILE.")
    if passphrase != home.passphrase("The same again: "):
        raise Refused("The two passphrases differ.")
    return passphrase
