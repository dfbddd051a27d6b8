"""Commands that make or repair a home."""

import click

from kledger.cli import console, target
from kledger.cli.commands import command
from kledger.cli.console import F
from kledger.cli.new_keys import new_passphrase
from ledger.settings import Settings

_ORIGIN = click.option(
    "--origin", metavar="NAME", help="A new ledger's name: its address, without the scheme."
)


def creation_options(function: F) -> F:
    """Gives a command `create` and `origin`, for `create_if_absent`."""
    about = "Create the ledger if there is none."
    return click.option("--init", "create", is_flag=True, help=about)(_ORIGIN(function))


def create_if_absent(create: bool, origin: str | None) -> bool:
    """Returns whether it did."""
    from ledger.commands.creation import create_ledger
    from ledger.runtime.ledger import Ledger

    if not create:
        if origin is not None:
            raise click.UsageError("--origin names a ledger that --init creates, so give both.")
        return False
    with Ledger(Settings.from_environment()) as ledger:
        if ledger.revision() is not None:
            return False
        create_ledger(ledger, origin)
    console.say(f"Created a ledger in {ledger.database}.")
    return True


@command("kledger init --origin ledger.example.org")
@_ORIGIN
@click.option("--encrypt", is_flag=True, help="Put a passphrase on the root and operator keys.")
def init(origin: str | None, encrypt: bool) -> None:
    """Create a ledger, with its root, log and operator keys."""
    from ledger.commands.creation import create_ledger
    from ledger.queries.ledger import ledger_identity
    from ledger.runtime.ledger import Ledger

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
    from ledger.projections import projector

    with target.local_ledger("rebuild") as ledger, console.progress() as update:
        size = projector.rebuild(ledger.log, lambda done, total: update("Replaying", done, total))
    console.result({"size": size}, [f"Replayed {console.count(size, 'event')}."])


@command("kledger migrate", "kledger migrate --init --origin ledger.example.org")
@creation_options
def migrate(create: bool, origin: str | None) -> None:
    """Bring the database and the projections up to this release. Stop the service first."""
    from ledger.db import migrations
    from ledger.runtime.ledger import Ledger

    target.require_local("migrate")
    create_if_absent(create, origin)
    with Ledger(Settings.from_environment()) as ledger:
        before = ledger.existing_revision()
        migrations.migrate(ledger.database)
        target.catch_up(ledger)
        ledger.database.shrink()
    change = "already" if before == migrations.HEAD else f"now, and had {before}"
    console.result(
        {"from": before, "schema": migrations.HEAD},
        [f"{ledger.database} has schema {migrations.HEAD} {change}."],
    )


@command("kledger confirm-clock")
def confirm_clock() -> None:
    """Allow writes again after the ledger was idle for over 30 days."""
    from ledger.db.database import Lock
    from ledger.encoding.times import format_instant

    with target.local_ledger("confirm-clock") as ledger, ledger.database.writing(Lock.LOG):
        now = ledger.log.clock()
        if ledger.log.clock_guard:
            ledger.log.clock_guard.confirm(now)
    time = format_instant(now)
    console.result({"time": time}, [f"The ledger now trusts this clock, which says {time}."])
