"""What a reader takes, and what it yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from ledger.pure.manifests import Manifest
from ledger.pure.provenance import KitRef, SourceClaim


@dataclass(frozen=True)
class InputFile:
    """A file as the user saved it. `open` gives its raw bytes, seekable, as often as asked."""

    name: str  # relative, with forward slashes
    open: Callable[[], BinaryIO]


@dataclass(frozen=True)
class Item:
    """One manifest taken from a source, with what came along with it."""

    manifest: Manifest
    file: int = 0  # which of the reading's files made the claim
    source: SourceClaim | None = None
    kit: KitRef | None = None
    # Bytes to keep with it, by digest: a kit and its parts, a log, inline source.
    artifacts: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    """Files that belong together, and so make one ingestion.

    `items` is lazy and can be consumed once. It may raise `Refused` at any point, so act on
    nothing until it is exhausted. `notes` is complete only then.
    """

    format: str
    files: tuple[InputFile, ...]
    items: Iterator[Item]
    notes: list[str] = field(default_factory=list)
