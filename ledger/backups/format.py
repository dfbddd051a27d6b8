"""The backup format, which no database and no table layout shows through.

After a first line come frames: a length, that many bytes of zstd around a MessagePack record, and
a SHA-256 of the previous frame's hash and these bytes. An empty frame ends the file. The hashes
only tell damage early; what is trusted is decided by the audit of the restored log.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from ledger.encoding.structs import Index
from ledger.encoding.zstd import ZstdError, compress, decompress
from ledger.errors import CheckFailed, Refused

_NAME = b"kernel-ledger backup "
_FIRST_LINE = _NAME + b"1\n"
_MAX_FRAME_BYTES = 80 << 20


class Entries(msgspec.Struct, tag="entries"):
    entries: list[bytes]  # the next ones in the log


class Checkpoints(msgspec.Struct, tag="checkpoints"):
    notes: list[tuple[Index, str]]  # each with its size


class BlobParts(msgspec.Struct, tag="blobs"):
    parts: list[tuple[str, Index, bytes]]  # digest, number, and the part as `packing` makes it


Frame = Entries | Checkpoints | BlobParts

_decoder = msgspec.msgpack.Decoder(Frame)


def write_records(file: BinaryIO, records: Iterable[Frame]) -> None:
    link = b""
    file.write(_FIRST_LINE)
    for record in records:
        link = _write_frame(file, compress(msgspec.msgpack.encode(record)), link)
    _write_frame(file, b"", link)


def is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_NAME)) == _NAME


def read_records(file: BinaryIO) -> Iterator[Frame]:
    """Refuses at once what is no backup. Damage raises when it is reached."""
    line = file.readline(64)
    if line != _FIRST_LINE:
        if line.startswith(_NAME):
            raise Refused("The backup's format is not one that this release knows. Upgrade.")
        raise Refused("That is not a file that `kledger backup` wrote.", code="not-a-backup")
    return _records(file)


def _write_frame(file: BinaryIO, content: bytes, link: bytes) -> bytes:
    link = hashlib.sha256(link + content).digest()
    file.writelines([len(content).to_bytes(4), content, link])
    return link


def _records(file: BinaryIO) -> Iterator[Frame]:
    link = b""
    while True:
        length = int.from_bytes(_take(file, 4))
        if length > _MAX_FRAME_BYTES:
            raise _damaged("a frame has an impossible length")
        content = _take(file, length)
        link = hashlib.sha256(link + content).digest()
        if _take(file, len(link)) != link:
            raise _damaged("a frame fails its checksum")
        if not content:
            break
        yield _decoded(content)
    if file.read(1):
        raise _damaged("something follows its end")


def _decoded(content: bytes) -> Frame:
    try:
        record: Frame = _decoder.decode(decompress(content, _MAX_FRAME_BYTES))
    except (ZstdError, ValueError) as error:
        raise _damaged(f"a frame cannot be read ({error})") from None
    return record


def _take(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise _damaged("it is cut short")
    return data


def _damaged(cause: str) -> CheckFailed:
    return CheckFailed(f"The backup is damaged: {cause}.", code="damaged-backup")
