"""Witness cosignatures (c2sp.org/tlog-cosignature): a timed signature line on a checkpoint."""

from collections.abc import Iterable

from keys.ed25519 import Signer
from keys.errors import BadSignature, KeyMaterialError
from keys.notes import NamedKey, SignatureLine, check_text, split_note

_TIME_BYTES = 8
_MAX_TIME = 2**63 - 1


class WitnessKey(NamedKey):
    type_byte = b"\x04"


def cosign(text: str, name: str, signer: Signer, timestamp: int) -> str:
    """The line, with its newline, to append to the note of `text`. `timestamp` is POSIX seconds."""
    check_text(text)
    if not 0 < timestamp <= _MAX_TIME:
        raise KeyMaterialError(f"{timestamp} cannot be the time of a cosignature")
    signature = signer.sign(_signed_bytes(text, timestamp))
    return WitnessKey(name, signer.public).line(timestamp.to_bytes(_TIME_BYTES) + signature)


def verify_cosignature(text: str, line: str, key: WitnessKey) -> int:
    """The time at which `key` cosigned `text` in `line`."""
    parsed = SignatureLine.parse(line)
    if (parsed.name, parsed.key_id) != (key.name, key.key_id):
        raise BadSignature(f"the line is not a cosignature by {key.vkey}")
    return _verified_time(text, parsed.signature, key)


def cosigned_times(note: str, witnesses: Iterable[WitnessKey]) -> dict[WitnessKey, int]:
    """Which of `witnesses` cosigned the note, and when last. A false line raises BadSignature.

    A cosignature does not cover the witness's name, so one public key counts only once.
    """
    text, lines = split_note(note)
    times: dict[WitnessKey, int] = {}
    for key in witnesses:
        signed = [_verified_time(text, data, key) for data in set(key.claimed_signatures(lines))]
        if signed and all(key.public != counted.public for counted in times):
            times[key] = max(signed)
    return times


def _verified_time(text: str, data: bytes, key: WitnessKey) -> int:
    timestamp, signature = int.from_bytes(data[:_TIME_BYTES]), data[_TIME_BYTES:]
    if timestamp > _MAX_TIME or not key.public.verify(signature, _signed_bytes(text, timestamp)):
        raise BadSignature(f"the cosignature by {key.vkey} does not verify")
    return timestamp


def _signed_bytes(text: str, timestamp: int) -> bytes:
    return f"cosignature/v1\ntime {timestamp}\n{text}".encode()
