"""The small Zstandard frames that the database holds."""

import threading
from functools import cache

import zstandard
from zstandard import ZstdError

__all__ = ["ZstdError", "compress", "decompress"]


class _Contexts(threading.local):
    """By dictionary. Making one costs five frames, and the standard library cannot reuse one."""

    def __init__(self) -> None:
        self.compressor = cache(lambda raw: zstandard.ZstdCompressor(1, dict_data=_loaded(raw)))
        self.decompressor = cache(lambda raw: zstandard.ZstdDecompressor(dict_data=_loaded(raw)))


_contexts = _Contexts()


def compress(data: bytes, dictionary: bytes = b"") -> bytes:
    """One frame that states its size. Level 1 packs a manifest within 1% of level 3."""
    return _contexts.compressor(dictionary).compress(data)


def decompress(frame: bytes, limit: int, dictionary: bytes = b"") -> bytes:
    """One frame, which must state a size within `limit`. Raises `ZstdError`."""
    if not 0 <= zstandard.frame_content_size(frame) <= limit:
        raise ZstdError("a frame has an impossible size")
    return _contexts.decompressor(dictionary).decompress(frame)


def _loaded(raw: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(raw, zstandard.DICT_TYPE_RAWCONTENT) if raw else None
