"""Remembers how far a check got, so that the next can start there."""

from pathlib import Path

from ledger.atomic import atomic_write
from ledger.errors import CheckFailed, Problem, Refused
from ledger.log.view import LogView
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
        detail = "The database no longer holds the tree that was checked. Run a full check."
        problem = Problem(f"checkpoint {checked.size}", detail)
        raise CheckFailed("The ledger does not check out.", problems=[problem])
