"""The text that a browser would show for a saved page."""

import email
import email.policy
import re
from html.parser import HTMLParser

from ledger.pure.sources.problems import refusal

_HTML = re.compile(r"[\s\ufeff]*+<(?:!--|!doctype|\?xml|[a-z][a-z0-9]*+[\s>])", re.IGNORECASE)
_WEB_ARCHIVE = re.compile(r"^Content-Type: multipart/related", re.IGNORECASE | re.MULTILINE)
_UNSEEN = {"script", "style", "template", "svg", "textarea"}
_INLINE = {"a", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "time"}


def is_html(head: str) -> bool:
    return bool(_HTML.match(head) or _WEB_ARCHIVE.search(head, 0, 2000))


def visible_text(markup: str, name: str) -> str:
    extractor = _Extractor()
    try:
        if not _HTML.match(markup):
            archive = email.message_from_bytes(markup.encode(), policy=email.policy.compat32)
            parts = (part for part in archive.walk() if part.get_content_type() == "text/html")
            body = next((part.get_payload(decode=True) for part in parts), b"")
            markup = body.decode() if isinstance(body, bytes) else ""
        extractor.feed(markup)
    except (AssertionError, ValueError, RecursionError):
        raise refusal(name, "the HTML is damaged; save the page again") from None
    return "".join(extractor.pieces)


class _Extractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden_by: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._hidden_by = self._hidden_by or tag
        elif tag not in _INLINE:
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = None
        elif tag not in _INLINE:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self.pieces.append(data)
