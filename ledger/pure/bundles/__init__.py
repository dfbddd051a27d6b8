"""Proof bundles: the part of a log that settles some digests, checkable with the root key alone."""

from ledger.pure.bundles.format import Bundle, looks_like_bundle, parse_bundle
from ledger.pure.bundles.verifier import Proven, verify_bundle
from ledger.pure.bundles.word import Word

__all__ = [
    "Bundle",
    "Proven",
    "Word",
    "looks_like_bundle",
    "parse_bundle",
    "verify_bundle",
]
