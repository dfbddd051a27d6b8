"""Blobs as they are stored: in parts, each a checksum and a zstd frame."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from ledger.encoding.canonical import digest_bytes
from ledger.encoding.zstd import ZstdError, compress, decompress
from ledger.errors import CheckFailed

PART_BYTES = 1 << 20


class Packed(NamedTuple):
    """A blob ready to store. Packing happens before the log's lock is taken."""

    digest: str
    parts: Sequence[bytes]


def pack(data: bytes) -> Packed:
    starts = range(0, len(data) or 1, PART_BYTES)
    return Packed(digest_bytes(data), [_pack_part(data[at : at + PART_BYTES]) for at in starts])


def pack_file(file: BinaryIO) -> Packed:
    hasher, parts = hashlib.sha256(), []
    while data := file.read(PART_BYTES):
        hasher.update(data)
        parts.append(_pack_part(data))
    return Packed("sha256:" + hasher.hexdigest(), parts or [_pack_part(b"")])


def unpack(packed: Packed) -> bytes:
    return b"".join(_verified(packed.digest, packed.parts))


def unpack_gradually(digest: str, parts: Iterable[bytes]) -> Iterator[bytes]:
    """The blob's bytes. Damage raises before the last piece is given out."""
    held = None
    for piece in _verified(digest, parts):
        if held is not None:
            yield held
        held = piece
    yield held or b""


def _verified(digest: str, parts: Iterable[bytes]) -> Iterator[bytes]:
    hasher = hashlib.sha256()
    for part in parts:
        # A zstd frame has bits that change nothing, so the digest alone would miss some damage.
        if not isinstance(part, bytes) or zlib.crc32(part[4:]).to_bytes(4) != part[:4]:
            raise damaged(digest, "a part fails its checksum")
        try:
            data = decompress(part[4:], PART_BYTES)
        except ZstdError as error:
            raise damaged(digest, str(error)) from None
        hasher.update(data)
        yield data
    if "sha256:" + hasher.hexdigest() != digest:
        raise damaged(digest, "its bytes have another digest")


def _pack_part(data: bytes) -> bytes:
    frame = compress(data)
    return zlib.crc32(frame).to_bytes(4) + frame


def damaged(digest: str, cause: str) -> CheckFailed:
    return CheckFailed(f"Blob {digest} is damaged: {cause}.")
