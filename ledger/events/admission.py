"""The one rule for whether an event may follow a history.

The writer applies it before appending. Every verifier applies it again, so a thief of the log key
gains nothing by skipping it.
"""

from collections.abc import Callable
from functools import partial

from keys.dsse import Envelope
from keys.ed25519 import PublicKey
from keys.errors import KeyMaterialError
from ledger.errors import Conflict, Forbidden, Refused, Unauthenticated
from ledger.events import AnyEvent, Body, History, SignedBody, streams
from ledger.events.authority import Role
from ledger.events.base import idempotency_key
from ledger.events.ledger_keys import LedgerCreated
from ledger.events.quiet_keys import KeyInherited
from ledger.events.registration import KeyRegistered, public_key
from ledger.events.roles import KeyRotated
from ledger.events.seen import require_seen
from ledger.events.statements import PAYLOAD_TYPE, Statement, envelope_of, parse_statement


def known_key(history: History, fingerprint: str) -> PublicKey | None:
    if not fingerprint.isprintable():  # a keyid is any text, and PostgreSQL refuses a NUL
        return None
    if key := history.authority.root_or_log_key(fingerprint):
        return key
    for event in history.stream(streams.key(fingerprint)):
        if isinstance(event.body, KeyRegistered | KeyRotated | KeyInherited):
            return event.body.key
    return None


def authenticate(envelope: Envelope, history: History) -> tuple[Statement, Envelope]:
    """The statement, and its envelope reduced to the signature of one key that the ledger knows."""
    return authenticate_for(history.authority.origin, partial(known_key, history), envelope)


def authenticate_for(
    origin: str, find_key: Callable[[str], PublicKey | None], envelope: Envelope
) -> tuple[Statement, Envelope]:
    if envelope.payload_type != PAYLOAD_TYPE:
        raise Refused(f"The payloadType must be {PAYLOAD_TYPE}.", code="invalid-statement")
    statement = parse_statement(envelope.payload)
    body = statement.body
    signed = verified(envelope, find_key, _own_key(body))
    if statement.origin != (body.origin if isinstance(body, LedgerCreated) else origin):
        raise Refused(
            f"The statement is meant for the ledger {statement.origin[:200]!r}; this is {origin}.",
            code="wrong-ledger",
        )
    return statement, signed


def verified(
    envelope: Envelope, find_key: Callable[[str], PublicKey | None], own: PublicKey | None = None
) -> Envelope:
    """With only the signature of one known key, or of the key that it introduces as its `own`."""
    if not envelope.signatures:
        raise Unauthenticated("The envelope has no signature.")
    named = dict.fromkeys(signature.keyid for signature in envelope.signatures)
    if not own and not any(keyid.startswith("SHA256:") for keyid in named):
        raise Unauthenticated(
            "No signature's keyid is a fingerprint. It must be the key's SHA256:… as "
            "`ssh-keygen -l` prints it.",
            code="unknown-key",
        )
    keys = [own] if own else [key for keyid in named if (key := find_key(keyid))]
    if not keys:
        raise Unauthenticated(
            f"The key {next(iter(named))[:60]!r} is not registered here. Register it with "
            "`kledger key register --key FILE --name NAME`.",
            code="unknown-key",
        )
    signed = next((signed for key in keys if (signed := envelope.signed_by(key))), None)
    if signed is None:
        raise Unauthenticated(f"The signature does not verify under key {keys[0].fingerprint}.")
    return signed


def links_of(body: Body, history: History) -> dict[str, int | None]:
    """The last event of each of the body's streams, as the next event must name them."""
    return {name: history.head(name) for name in body.streams()}


def admit(event: AnyEvent, history: History) -> None:
    """Raise unless the actor, once authenticated, may say this here, and to some effect."""
    _require_allowed(event, history)
    event.body.check_on_write(history)


def _require_allowed(event: AnyEvent, history: History) -> None:
    if not isinstance(event.body, LedgerCreated):
        if history.authority.head is None:
            raise Conflict("The log does not begin with the creation of a ledger.")
        if not event.is_authorised(history.authority):
            raise _forbidden(event, history)
    require_seen(event, history)
    event.body.admit(event, history)


def audit(
    event: AnyEvent, statement_payload: bytes | None, history: History, once: str | None = None
) -> None:
    """Repeat everything that the writer had to check, for an event found in a log.

    `history` ends just before the event. `statement_payload` is None where the event has no
    statement, or where the caller has proof that it was erased. `once` is its idempotency key, if
    the caller has that at hand.
    """
    body = event.body
    if event.streams != links_of(body, history):
        raise Conflict("It does not name the previous event of each of its streams.")
    once = once or idempotency_key(body, event.actor, event.statement)
    if once and (first := history.head(once)) is not None:
        raise Conflict(f"It repeats event {first}.")
    signed = isinstance(body, SignedBody)
    if (event.statement is not None, event.signature is not None) != (signed, signed):
        raise Unauthenticated("Its statement or signature is missing, or is out of place.")
    if statement_payload is not None:
        _audit_statement(event, statement_payload, history)
    elif event.statement in event.permanent_blobs():
        raise Unauthenticated("Its statement is missing, and is of a kind that cannot be erased.")
    _require_allowed(event, history)


def _audit_statement(event: AnyEvent, payload: bytes, history: History) -> None:
    try:
        envelope = envelope_of(event, payload)
    except KeyMaterialError as error:
        raise Unauthenticated(f"Its signature is malformed: {error}") from None
    statement, signed = authenticate(envelope, history)
    said = (statement.digest, statement.body, signed.signatures[0].keyid)
    if said != (event.statement, event.body.stated(), event.actor):
        raise Unauthenticated("It differs from the statement that its actor signed.")


def _own_key(body: Body) -> PublicKey | None:
    """The signer of a statement that introduces its own key."""
    if isinstance(body, LedgerCreated):
        return public_key(body.root_key)
    return body.key if isinstance(body, KeyRegistered) else None


def _forbidden(event: AnyEvent, history: History) -> Forbidden:
    state = history.authority.key_state(event.actor)
    if not state.valid_at(event.index):
        fate = f"was rotated to {state.successor}" if state.successor else "is revoked"
        return Forbidden(
            f"Key {event.actor} {fate}, and can sign nothing more.", code="revoked-key"
        )
    roles = event.body.roles(event.actor)
    if roles == (Role.ANYONE,):
        return Forbidden("The root and log keys do not speak as people. Use a key of your own.")
    return Forbidden(
        f"{event.body.TYPE} takes the role {' or '.join(roles)}, "
        f"which key {event.actor} does not have.",
        code="missing-role",
    )
