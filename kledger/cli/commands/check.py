"""Checks a whole ledger."""

from collections.abc import Iterator
from typing import Any

import click

from keys.notes import NoteKey
from kledger.cli import console, target
from kledger.cli.commands import command, trust_option
from kledger.cli.views.events import who
from ledger.errors import LedgerError


@command("kledger check", "kledger check --trust root.vkey", "kledger check --incremental")
@click.option("--incremental", is_flag=True, help="Read only what is new since a check passed.")
@trust_option
def check(incremental: bool, trust: NoteKey | None) -> int:
    """Recompute every signature, role, hash, blob, index and projection.

    It also lists erasures, and ingestions that stopped with content still missing.

    With KLEDGER_URL, it checks a temporary copy of that log, and compares the run states and ranks
    that are served with a replay of the copy.
    """
    if incremental:
        target.require_local("check --incremental")
    report = _check_served(trust) if target.is_remote() else _check_stored(trust, incremental)
    console.result(report, _report_lines)
    return 0 if report["ok"] else 1


def _check_stored(trust: NoteKey | None, incremental: bool) -> dict[str, Any]:
    from ledger.check import check as check_stored
    from ledger.check.incremental import last_checked, remember_checked

    with target.local_ledger("check") as ledger:
        home = ledger.home
        since = last_checked(home.checked) if incremental else None
        if incremental and not since:
            console.say("No check has passed here yet, so this one reads everything.")
        with console.progress() as update:
            report = check_stored(ledger.log, trust or home.trusted_root(), update, since)
    try:
        if not report.problems:
            remember_checked(home.checked, report.checkpoint)
        elif not since:  # or an incremental check would pass over what this one found
            home.checked.unlink(missing_ok=True)
    except (OSError, LedgerError) as error:
        if report.problems:
            console.say(f"`check --incremental` will pass over this damage: {error}")
        elif incremental:  # a read-only home can still be checked in full
            console.say(f"The next check cannot start from this one: {error}")
    return report.to_json()


def _check_served(trust: NoteKey | None) -> dict[str, Any]:
    from kledger.cli.verifying.remote_check import check_served

    with target.connect(trust=trust) as client, console.progress() as update:
        return check_served(client, trust, update).to_json()


def _report_lines(report: dict[str, Any]) -> Iterator[str]:
    if not report["ok"]:
        yield "FAILED"
        for problem in report["problems"]:
            yield "  " + ": ".join(filter(None, (problem["where"], problem["detail"])))
        return
    start, kind = report["from"], "new event" if report["from"] else "event"
    yield f"OK: {console.count(report['size'] - start, kind)} of {report['origin']}."
    replay = f"a replay of {console.count(report['projected'] or 0, 'event')}"
    if start:
        yield f"  They extend the {start:,} that were checked before, and are as they must be."
        yield f"  Not read: {'; '.join(report['notRead'])}. A full check reads those."
    elif target.is_remote():
        yield "  Signatures, roles, the tree, the latest checkpoint and blobs are as they must be."
        yield f"  The run states, ranks and records that it serves equal {replay}."
    else:
        yield "  Signatures, roles, the tree, checkpoints, blobs and indexes are as they must be."
        yield f"  The projections equal {replay}."
    if report["pinned"]:
        yield "  All authority leads back to the trusted root key."
    else:
        yield f"  No root key is pinned, so this shows only consistency with {report['rootKey']}."
    for erasure in report["erasures"]:
        yield f"  Event {erasure['index']}, by {who(erasure)}: {erasure['reason'] or '(erased)'}"
        yield from (f"    erased {digest}" for digest in erasure["body"]["erased"])
    for ingestion in report["unfinished"]:
        files = ingestion["files"]
        more = f" and {console.count(len(files) - 1, 'other file')}" if files[1:] else ""
        yield (
            f"  The ingestion at event {ingestion['index']} is unfinished. Unless it is still "
            f"running, ingest {files[0] if files else 'its files'}{more} again."
        )
