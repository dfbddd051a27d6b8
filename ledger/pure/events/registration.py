"""How a key becomes known to the ledger."""

from typing import Annotated

from msgspec import Meta

from keys.ed25519 import PublicKey
from keys.errors import KeyMaterialError
from ledger.errors import Conflict, NotFound, Refused
from ledger.pure import streams
from ledger.pure.authority import Role
from ledger.pure.events.base import CARRIED_BY_HAND, AnyEvent, History, SignedBody
from ledger.pure.shapes import Digest
from ledger.pure.texts import NAME, TextRule

KeyText = Annotated[str, Meta(pattern=r"\Assh-ed25519 [A-Za-z0-9+/]{68}\Z")]


def public_key(text: str) -> PublicKey:
    try:
        return PublicKey.from_openssh(text)
    except KeyMaterialError as error:
        raise Refused(f"The public key cannot be used: {error}", code="bad-key") from None


class KeyRegistered(SignedBody, frozen=True):
    """Signed by the key that it names, which proves possession."""

    TYPE = "key.registered"
    PREDICATE = "key-registration"
    ROLES = (Role.ANYONE,)
    SAID_ONCE = True
    FRESH_FOR = CARRIED_BY_HAND

    public_key: KeyText
    name: Digest
    browser: bool = False  # made by the server's own script, so it can never hold a role

    @property
    def key(self) -> PublicKey:
        return public_key(self.public_key)

    def streams(self) -> tuple[str, ...]:
        return (streams.key(self.key.fingerprint),)

    def texts(self) -> dict[str, TextRule]:
        return {self.name: NAME}

    def admit(self, event: AnyEvent, history: History) -> None:
        require_unused(history, self.key)

    def summary(self) -> str:
        return "registered a browser key" if self.browser else "registered the key"


def registration(history: History, fingerprint: str) -> KeyRegistered | None:
    """The registration that names the key's holder, followed back through rotations."""
    events = history.stream(streams.key(history.authority.lineage(fingerprint)[-1]))
    body = events[0].body if events else None
    return body if isinstance(body, KeyRegistered) else None


def require_registered(history: History, fingerprint: str) -> None:
    if history.head(streams.key(fingerprint)) is None:
        raise NotFound(
            f"Key {fingerprint} is not registered. Its holder runs `kledger key register` first.",
            code="unknown-key",
        )


def require_unused(history: History, key: PublicKey) -> None:
    fingerprint = key.fingerprint
    registered = history.head(streams.key(fingerprint)) is not None
    if registered or history.authority.office_key(fingerprint):
        raise Conflict(f"The ledger already knows key {fingerprint}.", code="key-in-use")
