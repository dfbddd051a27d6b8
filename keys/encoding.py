"""Encodings that give each value exactly one spelling."""

import binascii

from keys.errors import KeyMaterialError


def b64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode("ascii")


def unb64(text: str) -> bytes:
    """Decode padded standard base64. Any text that `b64` would not write is refused."""
    try:
        data = binascii.a2b_base64(text, strict_mode=True)
    except (TypeError, ValueError):
        raise KeyMaterialError("not valid base64") from None
    # Only the last group can hide spare bits or surplus padding.
    last_group = data[-(len(data) % 3 or 3) :]
    if len(text) != (len(data) + 2) // 3 * 4 or text[-4:] != b64(last_group):
        raise KeyMaterialError("not valid base64: its ending is not canonical")
    return data


def ssh_string(data: bytes) -> bytes:
    """The length-prefixed string of the SSH wire format (RFC 4251)."""
    return len(data).to_bytes(4) + data
