"""A few bundles with made-up numbers, so that a new ledger has something to show."""

from pathlib import Path


def example_files() -> list[Path]:
    """Each file is complete in itself, so they can be ingested in any order."""
    return sorted(Path(__file__).parent.glob("*.json"))
