"""A maintainer's commands about runs."""

from pathlib import Path
from typing import Any

import click

from kledger import console, target
from kledger.commands import command, key_option, print_receipt, reason_option
from kledger.console import F


def correction_options(function: F) -> F:
    about = "Show what would change, and change nothing."
    return reason_option(click.option("--dry-run", is_flag=True, help=about)(key_option(function)))


@command('kledger retract 525107ec --reason "It reuses a cached output." --dry-run')
@click.argument("run")
@correction_options
def retract(run: str, reason: str, dry_run: bool, key: Path | None) -> None:
    """Take a run out of the rankings. It stays in the ledger, marked."""
    with target.connect(None if dry_run else target.signer(key)) as client:
        _print(client.retract(run, reason, dry_run=dry_run), "Retracted.")


@command('kledger reinstate 525107ec --reason "The report was mistaken."')
@click.argument("run")
@correction_options
def reinstate(run: str, reason: str, dry_run: bool, key: Path | None) -> None:
    """Undo a run's retraction or, if it has none, its supersession."""
    with target.connect(None if dry_run else target.signer(key)) as client:
        _print(client.reinstate(run, reason, dry_run=dry_run), "Reinstated.")


@command('kledger supersede 525107ec a33c61a9 --reason "Measured again with a fixed harness."')
@click.argument("old")
@click.argument("new")
@correction_options
def supersede(old: str, new: str, reason: str, dry_run: bool, key: Path | None) -> None:
    """Replace run OLD by run NEW. OLD stops ranking."""
    with target.connect(None if dry_run else target.signer(key)) as client:
        _print(client.supersede(old, new, reason, dry_run=dry_run), "Superseded.")


@command(
    'kledger dispute 525107ec --reason "Two labs cannot reproduce it."',
    'kledger dispute 525107ec --resolve --reason "They used another driver."',
)
@click.argument("run")
@click.option("--resolve", is_flag=True, help="Close the dispute instead.")
@correction_options
def dispute(run: str, resolve: bool, reason: str, dry_run: bool, key: Path | None) -> None:
    """Mark a run as disputed, or resolve its dispute. It keeps its rank."""
    with target.connect(None if dry_run else target.signer(key)) as client:
        correct = client.resolve_dispute if resolve else client.dispute
        _print(correct(run, reason, dry_run=dry_run), "Resolved." if resolve else "Disputed.")


@command('kledger erase sha256:9f86d081 --reason "It holds an access token." --dry-run')
@click.argument("digest")
@correction_options
def erase(digest: str, reason: str, dry_run: bool, key: Path | None) -> None:
    """Erase a blob or a manifest for good, with every ingested file that holds it.

    `audit --json` gives the digests of a run's manifests, files, notes and reasons.
    """
    with target.connect(None if dry_run else target.signer(key)) as client:
        if dry_run:
            outcome: dict[str, Any] = {"erased": client.erasure_plan(digest), "dryRun": True}
        else:
            outcome = client.erase(digest, reason)
    verb = "Would erase:" if dry_run else f"Erased by event {outcome['index']}:"
    console.result(outcome, lambda _: [verb, *(f"  {blob}" for blob in outcome["erased"])])


def _print(outcome: dict[str, Any], done: str) -> None:
    if not outcome.get("dryRun"):
        print_receipt(outcome, done)
        return
    rows = [
        (change["run"][7:19], change["before"] or "unranked", "→", change["after"] or "unranked")
        for change in outcome["ranks"]
    ]
    heading = "These ranks would change:" if rows else "No rank would change."
    console.result(outcome, [heading, *console.table(rows, "  ")])
