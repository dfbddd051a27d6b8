"""Commands about one run."""

import click

from kledger import console, target
from kledger.commands import command
from kledger.views.events import event_lines
from kledger.views.runs import state_lines

at_option = click.option("--at", metavar="SIZE|TIME", help="As of a past log size, date or time.")


@command("kledger show 525107ec", "kledger show submission/17501 --at 2026-09-01")
@click.argument("run")
@at_option
def show(run: str, at: str | None) -> None:
    """Show a run: its number, rank, evidence level and findings.

    RUN is a digest, an upstream run id, a prefix of either, or an external id.
    """
    with target.connect() as client:
        console.result(client.run(run, at=at), state_lines)


@command("kledger audit 525107ec")
@click.argument("run")
@at_option
def audit(run: str, at: str | None) -> None:
    """List every event in a run's history, oldest first, with its signer."""
    with target.connect() as client:
        digest = client.run(run)["digest"]
        events = list(client.trail(digest, at=at))
    lines = (line for event in events for line in event_lines(event))
    console.result({"run": digest, "events": events}, [f"Run {digest}", "", *lines])
