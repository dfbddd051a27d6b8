"""Verifying a digest, a citation, a pasted page or files."""

from flask import Response, request

from api.pages.rendering import page, render
from api.problems import status_of
from api.routes.proofs import MAX_VERIFIED_BYTES, room_for_body, verify_on_server
from api.schemas.common import ReadQuery, parameter
from ledger.errors import NotFound, Refused
from ledger.verify.demands import Demands
from ledger.verify.report import changes_in_words, objections

MAX_FILES = 50
_LONGEST_REFERENCE = 300


class VerifyPageQuery(ReadQuery):
    digest = parameter("What to verify at once: a digest, or a run's id.")


@page("/verify", VerifyPageQuery)
def verify_page(min_size: int, digest: str = "") -> Response:
    """The form, and with `digest` its outcome."""
    if not digest:
        return render("verify.html", text="", report=None, error=None)
    return _outcome(digest, [digest], min_size)


@page("/verify", ReadQuery, form="multipart/form-data")
def verify_form(min_size: int) -> Response:
    """Verify the form's `text` and each `file`, with a result for each."""
    request.max_content_length = request.max_form_memory_size = MAX_VERIFIED_BYTES
    with room_for_body():
        return _outcome(*_read_form(), min_size)


def _read_form() -> tuple[str, list[str | tuple[str, bytes]]]:
    text = request.form.get("text", "").replace("\r\n", "\n")  # as it was before the form sent it
    line = text.strip()
    given: list[str | tuple[str, bytes]] = []
    if 0 < len(line) <= _LONGEST_REFERENCE and line.isprintable() and not line.startswith("{"):
        given.append(text := line)
    elif line:
        given.append(("pasted text", text.encode(errors="replace")))
    given += [
        (file.filename or "file", file.read()) for file in request.files.getlist("file") if file
    ]
    return text, given


def _outcome(text: str, given: list[str | tuple[str, bytes]], min_size: int) -> Response:
    try:
        if not given or any(isinstance(one, tuple) and not one[1].strip() for one in given):
            raise Refused("There is nothing to verify. Paste a digest or a page, or choose a file.")
        if len(given) > MAX_FILES:
            raise Refused(
                f"This page takes {MAX_FILES} files at once. `kledger verify` takes more."
            )
        report = verify_on_server(given, Demands(), min_size)
    except (Refused, NotFound) as error:
        return render("verify.html", status_of(error), text=text, report=None, error=error)
    return render(
        "verify.html",
        text=text,
        report=report,
        error=None,
        objections=objections,
        changes_in_words=changes_in_words,
    )
