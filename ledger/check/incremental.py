"""Remembers how far a check got, so that the next can start there."""

from pathlib import Path

from ledger.atomic import atomic_write
from ledger.errors import CheckFailed, Problem, Refused
from ledger.events import streams
from ledger.events.erasure import BlobsErased
from ledger.log.view import LogView
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint, parse_unverified

NOT_READ = ("earlier events and their blobs", "the database's own structures", "the projections")


def last_checked(path: Path) -> Checkpoint | None:
    """None if no check has passed here."""
    try:
        return parse_unverified(path.read_text())
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError, CheckFailed) as error:
        raise Refused(f"Cannot use {path}: {error} A full check writes it again.") from None


def remember_checked(path: Path, note: str) -> None:
    with atomic_write(path) as file:
        file.write(note.encode())


def require_extension(view: LogView, checked: Checkpoint) -> None:
    """The new events must stand on the very tree that was checked."""
    if checked.size > view.size or view.at(checked.size).frontier().root() != checked.root:
        detail = "The database no longer holds the tree that was checked."
        raise _fault(f"checkpoint {checked.size}", detail)


def require_checked_authority(view: LogView, checked: Checkpoint) -> None:
    """New events are judged by earlier grants and erasures, so those must be the checked ones."""
    used = {*view.indices(streams.AUTHORITY), *view.erased.values()}
    for index, entry in view.entries([index for index in used if index < checked.size]).items():
        proof = merkle.inclusion_proof(index, checked.size, view.fetch_nodes)
        try:
            merkle.verify_inclusion(
                merkle.leaf_hash(entry), index, checked.size, proof, checked.root
            )
        except CheckFailed:
            raise _fault(f"event {index}", "It is not in the tree that was checked.") from None
    for digest, index in view.erased.items():
        body = view.event(index).body
        if not isinstance(body, BlobsErased) or digest not in body.erased:
            detail = f"The index `event_keys` wrongly has its row {streams.erasure(digest)}."
            raise _fault(f"event {index}", detail)


def _fault(place: str, detail: str) -> CheckFailed:
    problem = Problem(place, f"{detail} Run a full check.")
    return CheckFailed("The ledger does not check out.", problems=[problem])
