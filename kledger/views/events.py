"""Events and their signers."""

from collections.abc import Iterator
from typing import Any

from ledger.pure.display import format_time

_INDENT = " " * 9


def who(item: dict[str, Any]) -> str:
    """The signer of an event or a note."""
    return f"{holder(item['signer'])} {item['actor']}"


def holder(signer: dict[str, Any]) -> str:
    if signer["office"]:
        return f"the {signer['office']} key"
    if signer["name"] is None:
        return "(no name)"
    marks = ["vouched" if signer["vouched"] else "self-named", *["browser key"] * signer["browser"]]
    return f"{signer['name']!r} ({', '.join(marks)})"


def event_lines(event: dict[str, Any]) -> Iterator[str]:
    void = "  [VOID: rests on a stolen key]" if event["void"] else ""
    yield f"{event['index']:>7}  {event['time']}  {event['type']}: {event['summary']}{void}"
    yield f"{_INDENT}by {who(event)}"
    for file in event.get("files", [event["file"]] if "file" in event else []):
        yield f"{_INDENT}from {file['name'] or '(name erased)'}  {file['digest']}"
    if source := event["body"].get("record", {}).get("source"):
        said = ", ".join(f"{name} {value}" for name, value in source.items() if name != "name")
        yield f"{_INDENT}source {source['name']}{said and ': '}{said}"
    if "reason" in event:
        yield f"{_INDENT}reason: {event['reason'] or '(erased)'}"
    if "note" in event:
        yield from (_INDENT + line for line in note_lines(event["note"]))
    yield from (f"{_INDENT}erased since: {digest}" for digest in event["erased"])


def note_lines(note: dict[str, Any]) -> Iterator[str]:
    if note["status"] in ("withdrawn", "hidden"):
        yield f"[{note['status']}]"
    yield from (f"> {line}" for line in (note["note"] or "").splitlines())
    if note["observedNs"]:
        yield f"observed: {format_time(note['observedNs'])}"
    if note["environment"]:
        yield f"environment: {note['environment']}"
    if note["evidenceUrl"]:
        yield f"link: {note['evidenceUrl']}"
