"""A file as text: decompressed, decoded and, if it is a saved web page, without its markup."""

import email
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import charset_normalizer

from ledger.ingest.limits import (
    MAX_ARCHIVE_PARTS,
    MAX_DEPTH,
    MAX_FILE_BYTES,
    MAX_LINES,
    MAX_VALUE_CHARS,
    MIB,
    too_large,
)
from ledger.ingest.model import InputFile
from ledger.ingest.problems import refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd  # unlike zstandard's, its reader reports a file that is cut short

# What browsers and editors put in the place of a space, or between two joined files.
ODD_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u2060\u3000\ufeff"

_BLOCK = 1 << 16
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_ENCODINGS = ["utf_8", "cp1252", *(f"utf_{n}{o}" for n in (16, 32) for o in ("", "_le", "_be"))]
# Common in UTF-8, and next to impossible in Windows-1252 text.
_SURELY_UTF8 = re.compile(rb"[\xc2\xc3\xce][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_HTML = re.compile(r"[\s\ufeff]*+<(?:!--|!doctype|\?xml|[a-z][a-z0-9]*+[\s>])", re.IGNORECASE)
_WEB_ARCHIVE = re.compile(r"^Content-Type: multipart/related", re.IGNORECASE | re.MULTILINE)
_UNSEEN_TAGS = {"script", "style", "template", "svg", "textarea"}
_INLINE_TAGS = {"a", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "time"}


class Text:
    """Streams the file as often as asked, and holds none of it."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.name = file.name

    def start(self, size: int) -> bytes:
        with self._open() as content:
            return bytes(content.read(size))

    def head(self) -> str:
        """The first lines, decoded well enough to tell what the file is."""
        start = self.start(_BLOCK)
        text = start.decode(_encoding_of(start), errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    @cached_property
    def encoding(self) -> str:
        """Judged by a sample, since a file may not fit in memory. ASCII adds nothing to it."""
        with self._open() as content:
            sample = bytearray(content.read(_BLOCK))
            while block := content.read(_BLOCK):
                self._require_size(content.tell())
                sample += b"" if block.isascii() else block
                if len(sample) > MIB and block[-4:].isascii():  # not inside a character
                    break
        return _encoding_of(bytes(sample))

    def lines(self) -> Iterator[str]:
        """Every line, ending in a plain newline wherever it had any line ending."""
        encoding, size = self.encoding, 0
        with self._open() as content:
            text = io.TextIOWrapper(content, encoding, errors="surrogateescape")
            for number in range(1, MAX_LINES + 2):
                if not (line := text.readline(MAX_VALUE_CHARS + 1)):
                    return
                if len(line) > MAX_VALUE_CHARS:
                    detail = f"the line is longer than {MAX_VALUE_CHARS // MIB} MiB; split it"
                    raise too_large(f"{self.name}, line {number}", detail)
                if not line.isascii() and _UNDECODED.search(line):
                    detail = "a byte here is not in the file's encoding; save it all as UTF-8"
                    raise refusal(f"{self.name}, line {number}", detail)
                self._require_size(size := size + len(line))
                yield line
        raise too_large(self.name, f"it has more than {MAX_LINES:,} lines; split it")

    def whole(self, limit: int, what: str) -> str:
        text, size = bytearray(), 0
        for line in self.lines():
            if (size := size + len(line)) > limit:
                raise too_large(self.name, f"{what} may be at most {limit // MIB} MiB; split it")
            text += line.encode()
        return text.decode()

    def _require_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise too_large(self.name, f"it holds over {MAX_FILE_BYTES // MIB:,} MiB; split it")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self.file.open() as raw:
                magic = raw.read(4)
                self._require_size(raw.seek(0, io.SEEK_END))
                raw.seek(0)
                if _ZSTD.match(magic):
                    yield zstd.ZstdFile(raw)
                else:
                    yield gzip.GzipFile(fileobj=raw) if magic.startswith(b"\x1f\x8b") else raw
        except EOFError:
            raise refusal(self.name, "the compressed data is cut short; fetch it again") from None
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            detail = f"the compressed data is damaged ({error}); fetch it again"
            raise refusal(self.name, detail) from None
        except OSError as error:
            raise refusal(self.name, f"cannot be read: {error.strerror or error}") from None
        except UnicodeError:
            raise refusal(self.name, "its encoding is damaged; save it as UTF-8") from None


def _encoding_of(sample: bytes) -> str:
    # Every encoding must fit the whole sample, and only its start is judged for plausibility:
    # the library would otherwise take kernel code with unusual symbols for another encoding.
    found = charset_normalizer.from_bytes(
        sample, 1, 32, threshold=1.0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    encoding = found.encoding if found else "utf_8"
    is_damaged_utf8 = encoding == "cp1252" and _SURELY_UTF8.search(sample)
    return "utf-8-sig" if encoding == "utf_8" or is_damaged_utf8 else encoding


def is_html(head: str) -> bool:
    return bool(_HTML.match(head) or _WEB_ARCHIVE.search(head, 0, 2000))


def visible_text(markup: str, name: str) -> str:
    """What a browser would show for a page that was saved as HTML or MHTML."""
    from lxml import etree

    data = markup.encode()
    try:
        if not _HTML.match(markup):
            if markup.count("\n--") > MAX_ARCHIVE_PARTS:
                raise too_large(name, f"over {MAX_ARCHIVE_PARTS:,} parts; save the page as HTML")
            parts = email.message_from_bytes(data).walk()
            pages = (part for part in parts if part.get_content_type() == "text/html")
            body = next((part.get_payload(decode=True) for part in pages), b"")
            data = body if isinstance(body, bytes) else b""
        target: Any = _VisibleText()
        parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
        return str(etree.parse(io.BytesIO(data or b" "), parser))  # feeding would copy it twice
    except (ValueError, RecursionError, etree.LxmlError):
        raise refusal(name, "the HTML is damaged; save the page again") from None


class _VisibleText:
    """Takes the parser's events. A tree would need many times the page's size in memory."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._depth = self._unseen = 0

    def start(self, tag: str, _attributes: object) -> None:
        self._step(tag, 1)
        if self._depth > MAX_DEPTH:
            raise RecursionError

    def end(self, tag: str) -> None:
        self._step(tag, -1)

    def data(self, text: str) -> None:
        self._text += b"" if self._unseen else text.encode()

    def close(self) -> str:
        return self._text.decode()

    def _step(self, tag: str, direction: int) -> None:
        self._depth += direction
        if tag in _UNSEEN_TAGS:
            self._unseen += direction
        elif tag not in _INLINE_TAGS:
            self.data("\n")
