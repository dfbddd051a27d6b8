"""Signing through the ssh-agent that SSH_AUTH_SOCK names. The secret never enters this process."""

import os
import socket
from dataclasses import dataclass

from keys.ed25519 import PublicKey
from keys.encoding import ssh_string
from keys.errors import KeyMaterialError

_REQUEST_IDENTITIES = b"\x0b"
_IDENTITIES_ANSWER = b"\x0c"
_SIGN_REQUEST = b"\x0d"
_SIGN_RESPONSE = b"\x0e"
_NO_FLAGS = bytes(4)
# OpenSSH's agent hangs up on a longer message.
_MAX_MESSAGE_BYTES = 256 * 1024
_LIST_TIMEOUT_S = 10
# The agent may ask its owner to confirm a signature.
_SIGN_TIMEOUT_S = 120


@dataclass(frozen=True)
class AgentSigner:
    public: PublicKey
    socket_path: str

    def sign(self, data: bytes) -> bytes:
        request = _SIGN_REQUEST + ssh_string(self.public.ssh_blob) + ssh_string(data) + _NO_FLAGS
        if len(request) > _MAX_MESSAGE_BYTES:
            raise KeyMaterialError("ssh-agent signs at most 256 KiB; use the key's file instead")
        reply = _ask(self.socket_path, request, _SIGN_TIMEOUT_S)
        if not reply.startswith(_SIGN_RESPONSE):
            raise KeyMaterialError(f"ssh-agent declined to sign with {self.public.fingerprint}")
        signature = reply[-64:]
        if not self.public.verify(signature, data):
            raise KeyMaterialError("ssh-agent returned a signature that does not verify")
        return signature


def agent_signer(public: PublicKey) -> AgentSigner:
    """Raises KeyMaterialError unless an agent is running and holds this key."""
    socket_path = os.environ.get("SSH_AUTH_SOCK")
    if not socket_path:
        raise KeyMaterialError("no ssh-agent is running (SSH_AUTH_SOCK is not set)")
    reply = _ask(socket_path, _REQUEST_IDENTITIES, _LIST_TIMEOUT_S)
    if not reply.startswith(_IDENTITIES_ANSWER) or ssh_string(public.ssh_blob) not in reply:
        raise KeyMaterialError(f"ssh-agent does not hold {public.fingerprint}; add it with ssh-add")
    return AgentSigner(public, socket_path)


def _ask(socket_path: str, request: bytes, timeout_s: float) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            connection.connect(socket_path)
            connection.sendall(ssh_string(request))
            with connection.makefile("rb") as stream:
                length = int.from_bytes(stream.read(4))
                reply = stream.read(min(length, _MAX_MESSAGE_BYTES))
    except OSError as error:
        raise KeyMaterialError(
            f"cannot reach ssh-agent at {socket_path}: {error.strerror or error}"
        ) from None
    if not reply or len(reply) != length:
        raise KeyMaterialError(f"ssh-agent at {socket_path} sent a broken reply")
    return reply
