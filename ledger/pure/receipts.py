"""A receipt: proof that an entry is in the log, under a signed checkpoint."""

from typing import Any

import msgspec

from keys.notes import NoteKey
from ledger.errors import CheckFailed
from ledger.pure.checkpoint import open_checkpoint
from ledger.pure.entries import read_entry, verify_entry
from ledger.pure.events import AnyEvent
from ledger.pure.merkle import leaf_hash, verify_inclusion
from ledger.pure.shapes import Index, Shape


class Receipt(Shape, frozen=True):
    """In JSON, the entry and the proof's hashes are base64."""

    index: Index
    entry: bytes
    checkpoint: str
    proof: tuple[bytes, ...]  # the leaf's sibling first

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document


def verify_receipt(receipt: Receipt, log_key: NoteKey) -> AnyEvent:
    """The event that the receipt proves. Raises `CheckFailed` if it proves none."""
    checkpoint = open_checkpoint(receipt.checkpoint, log_key)
    verify_inclusion(
        leaf_hash(receipt.entry), receipt.index, checkpoint.size, receipt.proof, checkpoint.root
    )
    event = read_entry(receipt.entry)
    verify_entry(receipt.entry, event, log_key.public)
    if event.index != receipt.index:
        raise CheckFailed(f"The receipt for index {receipt.index} holds event {event.index}.")
    return event
