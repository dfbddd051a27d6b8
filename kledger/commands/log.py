"""Commands about the log as a whole."""

from itertools import islice

import click

from kledger import console, target
from kledger.commands import command
from kledger.views.events import event_lines
from ledger.errors import Refused


@command("kledger info")
def info() -> None:
    """Show the ledger's origin, size and public keys."""
    with target.connect() as client:
        ledger = client.ledger()
    names = {"origin": "Origin", "size": "Size", "rootKey": "Root key", "logKey": "Log key"}
    console.result(ledger, console.table([(label, ledger[name]) for name, label in names.items()]))


@command("kledger events --type issue.reported", "kledger events --after 19800 --follow")
@click.option("--after", type=click.IntRange(0), help="Start past this index.")
@click.option("--type", "event_type", help="Only events of this type.")
@click.option("--actor", metavar="FINGERPRINT", help="Only events of this key.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 lists all.")
@click.option("--follow", is_flag=True, help="Keep printing events as they arrive.")
def events(
    after: int | None, event_type: str | None, actor: str | None, limit: int, follow: bool
) -> None:
    """List the log's events, oldest first."""
    if follow and console.wants_json():
        raise Refused("--follow never ends, so it cannot print one JSON value.")
    with target.connect() as client:
        found = client.events(after, type=event_type, actor=actor, follow=follow)
        items = found if follow else list(islice(found, limit or None))
        console.result({"items": items}, (line for item in items for line in event_lines(item)))
