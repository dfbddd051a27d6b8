"""Ed25519 keys. A `PublicKey` that exists is one whose signatures mean something."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
from typing import Protocol, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from keys.encoding import b64, ssh_string, unb64
from keys.errors import KeyMaterialError

SSH_KEY_TYPE = "ssh-ed25519"
_SSH_BLOB_PREFIX = ssh_string(SSH_KEY_TYPE.encode()) + (32).to_bytes(4)
_SSH_TYPE_NAME = re.compile(r"(ssh|ecdsa|sk)-[a-z0-9@.-]{1,60}")

_P = 2**255 - 19
_D = -121665 * pow(121666, -1, _P) % _P
_ORDER_8_Y = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER_Y = frozenset({0, 1, _P - 1, _ORDER_8_Y, _P - _ORDER_8_Y})

_WORTH_LIBSODIUM = 500  # uses, which take about as long as loading it does
_verifications = count()


@dataclass(frozen=True, repr=False)
class PublicKey:
    raw: bytes

    def __post_init__(self) -> None:
        if not isinstance(self.raw, bytes) or len(self.raw) != 32:
            raise KeyMaterialError("an Ed25519 public key is 32 bytes")
        _check_point(self.raw)

    def __repr__(self) -> str:
        return f"PublicKey({self.fingerprint})"

    @staticmethod
    def from_openssh(text: str) -> "PublicKey":
        """Read one line of a `.pub` file. A comment is ignored."""
        fields = text.split(maxsplit=2) if isinstance(text, str) else []
        if len(fields) < 2 or not _SSH_TYPE_NAME.fullmatch(fields[0]):
            raise KeyMaterialError(f"not a public key: expected '{SSH_KEY_TYPE} AAAA…'")
        if fields[0] != SSH_KEY_TYPE:
            raise unsupported_key_type(fields[0])
        if "\n" in text.strip():
            raise KeyMaterialError("expected one public key on one line, found several lines")
        return _from_ssh_field(fields[1])

    @property
    def ssh_blob(self) -> bytes:
        return _SSH_BLOB_PREFIX + self.raw

    @cached_property
    def openssh(self) -> str:
        return f"{SSH_KEY_TYPE} {b64(self.ssh_blob)}"

    @cached_property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        return "SHA256:" + b64(hashlib.sha256(self.ssh_blob).digest()).rstrip("=")

    def verify(self, signature: bytes, data: bytes) -> bool:
        if next(_verifications) >= _WORTH_LIBSODIUM and _libsodium_accepts(self, signature, data):
            return True
        try:
            _verifier(self.raw).verify(signature, data)
        except InvalidSignature:
            return False
        return True


class Signer(Protocol):
    @property
    def public(self) -> PublicKey: ...

    def sign(self, data: bytes) -> bytes: ...


class PrivateKey:
    """A `Signer` whose secret is in this process."""

    def __init__(self, secret: Ed25519PrivateKey) -> None:
        self.secret = secret
        self.public = PublicKey(secret.public_key().public_bytes_raw())

    def __repr__(self) -> str:
        return f"PrivateKey({self.public.fingerprint})"

    @classmethod
    def generate(cls) -> Self:
        return cls.from_seed(os.urandom(32))

    @classmethod
    def from_seed(cls, seed: bytes) -> Self:
        if len(seed) != 32:
            raise KeyMaterialError("an Ed25519 seed is 32 bytes")
        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    def sign(self, data: bytes) -> bytes:
        return self.secret.sign(data)


def unsupported_key_type(name: str) -> KeyMaterialError:
    return KeyMaterialError(
        f"{name} keys are not supported; use a plain Ed25519 key (ssh-keygen -t ed25519)"
    )


def _libsodium_accepts(key: PublicKey, signature: bytes, data: bytes) -> bool:
    """In half OpenSSL's time. It is stricter, about an R of small order, so a no is not final."""
    import nacl.bindings
    import nacl.exceptions

    try:
        # It takes the two joined, so a signature of another length would shift the data.
        return nacl.bindings.crypto_sign_open(signature + data, key.raw) == data
    except nacl.exceptions.BadSignatureError:
        return False


def _check_point(raw: bytes) -> None:
    # OpenSSL loads any 32 bytes, and under a small-order key anyone can sign anything.
    y = int.from_bytes(raw, "little") & (2**255 - 1)
    if y >= _P:
        raise KeyMaterialError("the public key is not canonically encoded")
    if y in _SMALL_ORDER_Y:
        raise KeyMaterialError("the public key has small order, so anyone could sign for it")
    # The curve has a point at y if x² = (y² - 1) / (dy² + 1) is a square (Euler's criterion).
    if pow((y * y - 1) * (_D * y * y + 1), (_P - 1) // 2, _P) != 1:
        raise KeyMaterialError("the public key is not a point on the Ed25519 curve")


@lru_cache(maxsize=4096)
def _from_ssh_field(field: str) -> PublicKey:
    try:
        blob = unb64(field)
    except KeyMaterialError as error:
        raise KeyMaterialError(f"the public key is {error}") from None
    if not blob.startswith(_SSH_BLOB_PREFIX):
        raise KeyMaterialError(f"the public key's data is not of type {SSH_KEY_TYPE}")
    return PublicKey(blob.removeprefix(_SSH_BLOB_PREFIX))


# Kept outside `PublicKey`, which stays a plain value that can be copied and pickled.
@lru_cache(maxsize=4096)
def _verifier(raw: bytes) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(raw)
