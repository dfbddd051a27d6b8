"""An entry as the database holds it, in about a third of its size. It unpacks to the same bytes.

A packed entry is a tag, a CRC-32 of the rest, the key's SHA-256, the signature, and the payload as
a zstd frame. An envelope that would not come back exactly is stored as it is.
"""

import zlib
from binascii import a2b_base64, b2a_base64

from ledger.encoding.zstd import ZstdError, compress, decompress
from ledger.errors import CheckFailed
from ledger.events import AnyEvent
from ledger.events.entries import (
    MAX_PAYLOAD_BYTES,
    join_entry,
    read_entry,
    read_payload,
    split_entry,
)

_TAG = b"\x01"  # no JSON text starts with it
_CHECKSUM, _KEY, _SIGNATURE, _FRAME = slice(1, 5), slice(5, 37), slice(37, 101), slice(101, None)
_FINGERPRINT = b"SHA256:"

# Stored entries need these very bytes: another dictionary takes another tag. It holds the names in
# events, and is not trained, so it can hold nobody's text.
_DICTIONARY = (
    b'"type":"run.attested","signature":"==","statement":"sha256:","streams":{"notes:sha256:'
    b'"body":{"observedNs":,"run":"sha256:","type":"reproduced"},"artifacts":["sha256:"],"kit":{'
    b'"facts":{"correctness":"sha256:","of":"workload","operation":"sha256:"},'
    b'"kind":"WorkloadCase"}}"facts":{"of":"implementation","operation":"sha256:",'
    b'"sourceAvailable":true},"kind":"ImplementationRevision"}}'
    b'{"actor":"SHA256:","body":{"ingestion":,"position":,"record":{"content":"sha256:",'
    b'"digest":"sha256:","facts":{"environment":"sha256:","implementation":"sha256:",'
    b'"observedAt":"2026-","of":"run","primary":{"metric":"latency","sampleCount":,'
    b'"statistic":"mean","unit":"ns","value":},"protocol":"sha256:","rawEvidence":true,'
    b'"sourceNative":true,"status":"passed","workload":"sha256:"},"kind":"BenchmarkRun",'
    b'"source":{"externalId":"submission/","name":"gpumode-kernelbot","publishedAt":"2026-",'
    b'"upstreamId":""}}},"index":,"streams":{"manifest:sha256:":null},"time":"2026-",'
    b'"type":"manifest.recorded","v":1}'
)


def pack_entry(entry: bytes) -> bytes:
    if (parts := split_entry(entry)) is None or len(parts[0]) > MAX_PAYLOAD_BYTES:
        return entry
    payload, fingerprint, signature = parts
    try:
        key = a2b_base64(fingerprint[len(_FINGERPRINT) :] + b"=")
    except ValueError:
        return entry
    if len(key) != _KEY.stop - _KEY.start or _fingerprint(key) != fingerprint:
        return entry
    rest = key + signature + compress(payload, _DICTIONARY)
    return _TAG + zlib.crc32(rest).to_bytes(4) + rest


def unpack_entry(stored: bytes) -> bytes:
    if not _is_packed(stored):
        return stored
    return join_entry(_payload(stored), _fingerprint(stored[_KEY]), stored[_SIGNATURE])


def stored_event(stored: bytes) -> AnyEvent:
    """As `read_entry` of the unpacked entry, without building its envelope."""
    return read_payload(_payload(stored)) if _is_packed(stored) else read_entry(stored)


def _is_packed(stored: bytes) -> bool:
    if not isinstance(stored, bytes):  # SQLite takes any type in any column
        raise _damaged("it is not binary")
    return stored.startswith(_TAG)


def _payload(stored: bytes) -> bytes:
    # A zstd frame has bits that change nothing, so the signature alone would miss some damage.
    if zlib.crc32(stored[_KEY.start :]).to_bytes(4) != stored[_CHECKSUM]:
        raise _damaged("it fails its checksum")
    try:
        return decompress(stored[_FRAME], MAX_PAYLOAD_BYTES, _DICTIONARY)
    except ZstdError as error:
        raise _damaged(str(error)) from None


def _fingerprint(key: bytes) -> bytes:
    return _FINGERPRINT + b2a_base64(key)[:-2]


def _damaged(cause: str) -> CheckFailed:
    return CheckFailed(f"The stored entry is damaged: {cause}.")
