"""A log entry: one event as canonical JSON, in a DSSE envelope signed by the log key."""

from binascii import a2b_base64, b2a_base64
from functools import cache
from typing import Any

import msgspec

from keys import dsse
from keys.ed25519 import PublicKey, Signer
from keys.errors import KeyMaterialError
from ledger.encoding.canonical import canonical
from ledger.encoding.structs import Digest, Fingerprint, Index, LogTime, StrictStruct
from ledger.errors import CheckFailed, TooLarge, Unavailable
from ledger.events import BODIES, AnyEvent, Body, Event
from ledger.events.base import SEEN_FORMAT, SignatureText

PAYLOAD_TYPE = "application/vnd.kernel-ledger.event+json"
# Tiles give an entry a 16-bit length. Base64 and the envelope take the rest of 65,535 bytes.
MAX_PAYLOAD_BYTES = 48_000

# The canonical envelope. Only its payload varies in length, so its members lie at fixed places.
_ENVELOPE = (
    b'{"payload":"%b","payloadType":"' + PAYLOAD_TYPE.encode() + b'",'
    b'"signatures":[{"keyid":"%b","sig":"%b"}]}'
)
_SIGNATURE, _FINGERPRINT = slice(-92, -4), slice(-151, -101)
_PAYLOAD = slice(12, _FINGERPRINT.start - len(_ENVELOPE.split(b"%b")[1]))
_MALFORMED = (msgspec.MsgspecError, UnicodeError, RecursionError)
_BODY_OF_TYPE = {body.TYPE: body for body in BODIES}


class _Wrapper(msgspec.Struct):
    payload: bytes


class _Payload(StrictStruct, frozen=True):
    v: int
    type: str
    index: Index
    time: LogTime
    actor: Fingerprint
    streams: dict[str, Index | None]
    body: msgspec.Raw
    statement: Digest | None = None
    signature: SignatureText | None = None


_unwrap = msgspec.json.Decoder(_Wrapper).decode
_decode_payload = msgspec.json.Decoder(_Payload).decode


def event_document(event: AnyEvent) -> dict[str, Any]:
    document = {
        "v": event.body.format_version,
        "type": event.body.TYPE,
        "index": event.index,
        "time": event.time,
        "actor": event.actor,
        "streams": event.streams,
        "body": msgspec.to_builtins(event.body),
    }
    if event.statement is not None:
        document |= {"statement": event.statement, "signature": event.signature}
    return document


def encode_payload(event: AnyEvent) -> bytes:
    payload = canonical(event_document(event))
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise TooLarge(f"The event takes {len(payload):,} bytes, of {MAX_PAYLOAD_BYTES:,} at most.")
    return payload


def seal_entry(payload: bytes, log_key: Signer) -> bytes:
    signature = log_key.sign(dsse.pae(PAYLOAD_TYPE, payload))
    return join_entry(payload, log_key.public.fingerprint.encode(), signature)


def join_entry(payload: bytes, fingerprint: bytes, signature: bytes) -> bytes:
    return _ENVELOPE % (b2a_base64(payload)[:-1], fingerprint, b2a_base64(signature)[:-1])


def split_entry(entry: bytes) -> tuple[bytes, bytes, bytes] | None:
    """What `join_entry` makes these very bytes of, or None. Nothing is verified."""
    try:
        parts = a2b_base64(entry[_PAYLOAD]), entry[_FINGERPRINT], a2b_base64(entry[_SIGNATURE])
    except ValueError:
        return None
    return parts if len(parts[2]) == 64 and join_entry(*parts) == entry else None


def read_entry(entry: bytes) -> AnyEvent:
    """The event in an entry, unverified: `verify_entry` says whether the log signed it."""
    try:
        payload = _unwrap(entry).payload
    except _MALFORMED as error:
        raise _malformed(error) from None
    return read_payload(payload)


def read_payload(data: bytes) -> AnyEvent:
    try:
        payload = _decode_payload(data)
        kind = _BODY_OF_TYPE.get(payload.type)
        if kind is None or payload.v not in (kind.FORMAT, SEEN_FORMAT):
            raise Unavailable(
                f"Entry {payload.index} is a {payload.type[:40]!r} event of format {payload.v}, "
                "which this release cannot read. Upgrade kernel-ledger.",
                code="unknown-format",
            )
        body = _body_decoder(payload.type).decode(payload.body)
    except _MALFORMED as error:
        raise _malformed(error) from None
    if payload.v != body.format_version:
        raise CheckFailed(f"The entry is of format {body.format_version}, but says {payload.v}.")
    return Event(
        payload.index,
        payload.time,
        payload.actor,
        body,
        payload.streams,
        payload.statement,
        payload.signature,
    )


def verify_entry(entry: bytes, event: AnyEvent, log_key: PublicKey) -> None:
    """Raise `CheckFailed` unless `entry` is, byte for byte, `event` as `log_key` seals it."""
    payload = canonical(event_document(event))
    if not _is_sealed(entry, payload, log_key) and signed_payload(entry, log_key) != payload:
        raise CheckFailed("The entry's payload is not in canonical form.")


def signed_payload(entry: bytes, log_key: PublicKey) -> bytes:
    try:
        envelope = dsse.Envelope.parse(entry).signed_by(log_key)
    except KeyMaterialError as error:
        raise CheckFailed(f"The entry is not a well-formed envelope: {error}") from None
    if envelope is None:
        raise CheckFailed(f"The entry is not signed by the log key {log_key.fingerprint}.")
    if envelope.payload_type != PAYLOAD_TYPE or envelope.to_bytes() != entry:
        raise CheckFailed("The entry's envelope is not in canonical form.")
    return envelope.payload


def _is_sealed(entry: bytes, payload: bytes, log_key: PublicKey) -> bool:
    """Without parsing the entry. Where this says no, `signed_payload` finds out why."""
    try:
        signature = a2b_base64(entry[_SIGNATURE])
    except ValueError:
        return False
    is_exact = entry == join_entry(payload, log_key.fingerprint.encode(), signature)
    return is_exact and log_key.verify(signature, dsse.pae(PAYLOAD_TYPE, payload))


def _malformed(error: Exception) -> CheckFailed:
    return CheckFailed(f"The entry is not a well-formed event: {error}")


@cache
def _body_decoder(event_type: str) -> msgspec.json.Decoder[Body]:
    return msgspec.json.Decoder(_BODY_OF_TYPE[event_type])
