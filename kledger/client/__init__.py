"""A ledger's HTTP API as Python calls. Replies are its JSON; errors are `ledger.errors`."""

from kledger.client.corrections import CorrectionCalls
from kledger.client.ingestion import IngestionCalls
from kledger.client.keys import KeyCalls
from kledger.client.notes import NoteCalls


class Client(CorrectionCalls, IngestionCalls, KeyCalls, NoteCalls):
    """
    >>> with Client("https://ledger.example.org", key="~/.ssh/id_ed25519") as ledger:
    ...     ledger.attest("525107ec", "reproduced", "Within 2% on our cluster.")
    """
