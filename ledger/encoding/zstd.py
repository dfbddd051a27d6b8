"""Zstandard, which the standard library has from Python 3.14."""

import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["compress", "decompress", "zstd"]


class _Compressors(threading.local):
    """Making one costs more than a small frame does."""

    def __init__(self) -> None:
        self.by_dictionary: dict[zstd.ZstdDict | None, zstd.ZstdCompressor] = {}


_compressors = _Compressors()


def compress(data: bytes, dictionary: zstd.ZstdDict | None = None) -> bytes:
    """One frame that states its size. Level 1 packs a manifest within 1% of level 3."""
    own = _compressors.by_dictionary
    if dictionary not in own:
        digested = dictionary.as_digested_dict if dictionary else None
        own[dictionary] = zstd.ZstdCompressor(level=1, zstd_dict=digested)
    return own[dictionary].compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def decompress(frame: bytes, limit: int, dictionary: zstd.ZstdDict | None = None) -> bytes:
    """One frame, which must state a size within `limit`. Raises `zstd.ZstdError`."""
    size = zstd.get_frame_info(frame).decompressed_size
    if size is None or size > limit:
        raise zstd.ZstdError("a frame has an impossible size")
    decompressor = zstd.ZstdDecompressor(dictionary)
    data = decompressor.decompress(frame, size + 1)
    if not decompressor.eof:
        raise zstd.ZstdError("a frame is cut short")
    return data
