"""A KernelIndex run page, pasted as text or saved as HTML."""

import io
import re
from collections.abc import Iterator

from ledger.errors import Refused
from ledger.pure.sources.claims import claim_for
from ledger.pure.sources.limits import MAX_VALUE_CHARS
from ledger.pure.sources.model import Item
from ledger.pure.sources.problems import Problems, refusal
from ledger.pure.sources.readers.page_prose import PageProse
from ledger.pure.sources.runs import RunParser, refuse_unknown_members
from ledger.pure.sources.sample import Sample, file_by_file
from ledger.pure.sources.text.html import is_html, visible_text
from ledger.pure.sources.text.json_values import JsonScanner, value_end

_LANDMARK = re.compile(
    r"primary\smeasurement\W{1,40}\d|\brun\s[0-9a-f]{8}\W{1,6}kernelindex"
    r"|canonical\smanifest\W{1,40}(?:show|hide)\smanifest",
    re.IGNORECASE,
)
_JSON = re.compile(r'\{\s*+"')
_MANIFEST_HEADING = re.compile(r'canonical\smanifest[^{]{0,200}+(?=\{\s*+")', re.IGNORECASE)


def _text_of(sample: Sample) -> str:
    text = sample.text.whole(MAX_VALUE_CHARS, "a page")
    return visible_text(text, sample.name) if is_html(sample.head) else text


def _recognises(sample: Sample) -> bool:
    try:
        text = _text_of(sample) if is_html(sample.head) else sample.head
    except Refused:
        return False
    json_start = _JSON.search(text)
    return bool(_LANDMARK.search(text, 0, json_start.start() if json_start else len(text)))


def _items(sample: Sample, notes: list[str]) -> Iterator[Item]:
    text, problems, runs = _text_of(sample), Problems(), RunParser()
    name = f"{sample.name} (as text)" if is_html(sample.head) else sample.name
    position, line = 0, 1
    # Several pages may have been joined into one file.
    while position == 0 or _LANDMARK.search(text, position):
        heading = _MANIFEST_HEADING.search(text, position)
        opening = _JSON.search(text, heading.end() if heading else position)
        if opening is None:
            problems.add(
                f"{name}, line {line}",
                'the page lacks its manifest; click "Show manifest", then copy or save it again',
            )
            break
        start, end = opening.start(), value_end(text, opening.start())
        following = _LANDMARK.search(text, end)
        footer = text[end : following.start() if following else None]
        prose = PageProse(name, text[position:start], footer, line)
        line += text.count("\n", position, start)
        scanner = JsonScanner(name, problems)
        for value, where in scanner.scan(io.StringIO(text[start:end]), line):
            with problems.catching(where):
                yield from _page_items(value, where, prose, runs, notes)
        if following is None and _JSON.search(footer) and "kernelindex.dev/" in footer:
            problems.add(sample.name, "more records follow the page; keep them in another file")
        position, line = end, line + text.count("\n", start, end)
    problems.raise_if_any()


def _page_items(
    value: object, where: str, prose: PageProse, runs: RunParser, notes: list[str]
) -> list[Item]:
    if not isinstance(value, dict) or "run" not in value:
        raise refusal(where, "this is not a kernel run's page; ingest its manifest alone instead")
    refuse_unknown_members(value, {"run", "protocol", "environment"}, where)
    document = runs.parse(value, where)
    document.disagreements += prose.disagreements(document.run, notes)
    document.printed_digest = prose.digest_prefix
    return document.items(
        claim_for(
            document.run.spec,
            name=None if "sourceNative" in document.run.spec else "kernelindex",
            upstream_id=prose.upstream_id,
            external_id=prose.external_id,
            published_at=prose.published_at,
            rank=prose.rank,
            excluded=prose.excluded,
        )
    )


READER = file_by_file("page", _recognises, _items)
