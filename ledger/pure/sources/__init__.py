"""Turns the files that people have into validated manifests. See docs/sources.md."""

from ledger.pure.kits import kit_files
from ledger.pure.sources.attaching import kit_for_run
from ledger.pure.sources.collecting import collect
from ledger.pure.sources.model import Inconsistent, InputFile, Item, Options, Reading
from ledger.pure.sources.reading import read

__all__ = [
    "Inconsistent",
    "InputFile",
    "Item",
    "Options",
    "Reading",
    "collect",
    "kit_files",
    "kit_for_run",
    "read",
]
