"""Proofs for those who check for themselves, and the same checks made by the server."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from flask import Response, request

from api.context import await_projections, log_view, projected, service
from api.routing import API, JSON, get, post, validated
from api.schemas import proofs as schemas
from api.schemas.common import ReadQuery
from keys.encoding import b64
from keys.errors import KeyMaterialError
from keys.notes import NoteKey
from ledger.encoding.canonical import parse_json
from ledger.errors import CheckFailed, NotFound, Refused, TooLarge, Unavailable
from ledger.events.authority import require_pinned_root
from ledger.ingest import InputFile, Options
from ledger.log.bundles import stream_lengths
from ledger.log.view import LogView
from ledger.manifests.references import whole_digest
from ledger.mirror.refuting import hold_bundle
from ledger.queries.paging import Json
from ledger.queries.proofs import Proofs
from ledger.queries.resolve import resolve_run
from ledger.tlog import merkle
from ledger.verify.audits import encoded
from ledger.verify.bundles import Bundle, Proven
from ledger.verify.bundles.heads import Scope
from ledger.verify.demands import Demands, parse_age
from ledger.verify.proofs import add_changes
from ledger.verify.targets import (
    CitingText,
    Verifier,
    file_target,
    text_target,
    verify_targets,
)

MAX_VERIFIED_BYTES = 16 << 20
MAX_VERIFIED_MANIFESTS = 1000

# Past either, a request queues apart, so that it never keeps a small proof waiting.
_LARGE_EVENTS = 300
_LARGE_BYTES = 512 << 10


@get(f"{API}/runs/<path:run>/bundle", schemas.Bundle, schemas.BundleQuery)
def download_bundle(run: str, min_size: int, witnessed: bool) -> Response:
    """A run's proof bundle, which `kledger verify` checks offline."""
    with projected(min_size) as view:
        _, digest = resolve_run(view, run)
    with service().proof_limiter.place(large=_is_large([digest], "trail")):
        response = _reply(_proofs(min_size, witnessed).bundle([digest], "trail"))
    response.headers["Content-Disposition"] = f"attachment; filename={digest[7:19]}.bundle.json"
    return response


@post(f"{API}/proofs", schemas.ProofRequest, {200: schemas.Bundle}, schemas.PartQuery)
def prove_digests(
    min_size: int, witnessed: bool, size: int | None = None, part: int | None = None
) -> Response:
    """One bundle for any runs, manifests or blobs.

    A trail that is too large for one reply is fetched in parts, all at one `size`.
    """
    asked = validated(schemas.ProofRequest(), parse_json(request.get_data()))
    subjects, scope = asked["subjects"], asked.get("scope", "state")
    digests = list(filter(None, map(whole_digest, subjects)))
    if len(subjects) > 1 and len(digests) < len(subjects):
        raise Refused("Name several subjects by their whole digests. /proofs/subjects gives them.")
    if not digests:
        await_projections(min_size)
    is_large = _is_large(digests, scope) if digests else scope == "trail"
    with service().proof_limiter.place(large=is_large):
        return _reply(_proofs(min_size, witnessed).bundle(subjects, scope, size=size, part=part))


@post(f"{API}/proofs/subjects", schemas.References, {200: schemas.Resolved}, ReadQuery)
def resolve_subjects(min_size: int) -> Json:
    """The whole digest that each prefix, id or link names."""
    subjects = validated(schemas.References(), parse_json(request.get_data()))["subjects"]
    await_projections(min_size)
    with service().proof_limiter.place():
        return {"digests": _proofs(min_size).resolve(subjects)}


@get(f"{API}/proofs/authority", schemas.Bundle, schemas.AuthorityQuery)
def prove_authority(newest_format: int = 1) -> Response:
    """A bundle with no subject: the chain from the root key to the log key and every role."""
    return _reply(_proofs().authority(newest_format))


@get(f"{API}/proofs/inclusion", schemas.Inclusion, schemas.InclusionQuery)
def prove_inclusion(index: int, size: int | None = None) -> Json:
    """An entry, and its path to the root hash."""
    with log_view() as view:
        size = _size_in(view, size)
        proof = encoded(merkle.inclusion_proof(index, size, view.fetch_nodes))
        signed_size, note = view.checkpoint(size)
        return {
            "index": index,
            "size": size,
            "entry": b64(view.entries([index])[index]),
            "proof": proof,
            "checkpoint": note if signed_size == size else None,
        }


@get(f"{API}/proofs/consistency", schemas.Consistency, schemas.ConsistencyQuery)
def prove_consistency(old: int, new: int | None = None) -> Json:
    """Proof that the later tree extends the earlier one."""
    with log_view() as view:
        new = _size_in(view, new)
        proof = merkle.consistency_proof(_size_in(view, old), new, view.fetch_nodes)
        return {"from": old, "to": new, "proof": encoded(proof)}


@get(f"{API}/digests/<path:digest>", schemas.Verification, schemas.VerifyQuery)
def verify_digest(digest: str, min_size: int, min_level: str | None = None) -> Json:
    """Verify a manifest, a blob or a run. The server runs the check, so it proves nothing."""
    report = verify_on_server([digest], Demands(min_level), min_size)
    if report["outcome"] == "absent":
        problem = report["problems"][0]
        raise NotFound(" ".join(filter(None, [problem["detail"], problem["where"]])))
    return report


@post(f"{API}/verify", "application/octet-stream", {200: schemas.Verification}, schemas.UploadQuery)
def verify_upload(
    min_size: int,
    min_level: str | None = None,
    auditor: str | None = None,
    max_age: str | None = None,
) -> Json:
    """Verify the file in the body: a page, manifests, a bundle, citations, or any by its bytes.

    A failed check is a 200 with `ok` false.
    """
    try:
        auditors = (NoteKey.parse(auditor),) if auditor else ()
    except KeyMaterialError as error:
        raise Refused(f"The auditor's key cannot be used: {error}.", code="bad-key") from None
    demands = Demands(min_level, auditors=auditors, max_age=parse_age(max_age))
    request.max_content_length = MAX_VERIFIED_BYTES
    with room_for_body():
        data = request.get_data()
        if not data:
            raise Refused("The body is empty. Send the file itself, as `curl --data-binary` does.")
        return verify_on_server([("body", data)], demands, min_size)


def room_for_body() -> AbstractContextManager[None]:
    """Taken before the body is read, so that few large ones are in memory at once."""
    length = request.content_length
    is_large = "Transfer-Encoding" in request.headers if length is None else length > _LARGE_BYTES
    return service().proof_limiter.large_bodies.slot() if is_large else nullcontext()


def verify_on_server(
    given: Sequence[str | tuple[str, bytes]], demands: Demands, min_size: int
) -> Json:
    """Each of `given` is a line of text, or a file's name and content. No file is opened."""
    await_projections(min_size)
    prover = _proofs(min_size).first_hand()
    verifier = Verifier(
        demands,
        _is_this_ledger,
        lambda: prover,
        partial(add_changes, prover),
        max_manifests=MAX_VERIFIED_MANIFESTS,
        true_blob=prover.blob,
    )
    length = sum(len(one[1]) for one in given if isinstance(one, tuple))
    with service().proof_limiter.place(large=length > _LARGE_BYTES or len(given) > 5):
        targets = [
            text_target(one)
            if isinstance(one, str)
            else file_target(InputFile.from_bytes(*one), Options())
            for one in given
        ]
        cited = sum(len(one.cited.citations) for one in targets if isinstance(one, CitingText))
        if cited > MAX_VERIFIED_MANIFESTS:
            raise TooLarge(f"Over {MAX_VERIFIED_MANIFESTS:,} citations: use `kledger verify`.")
        try:
            return verify_targets(targets, verifier)
        except Unavailable as error:
            if error.code != "unknown-format":
                raise
            # The service is well, and trying again would not help.
            raise Refused(error.message, code=error.code) from None


def _is_large(digests: Sequence[str], scope: Scope) -> bool:
    with log_view() as view:
        return len(digests) > _LARGE_EVENTS or stream_lengths(view, digests, scope) > _LARGE_EVENTS


def _proofs(min_size: int = 0, witnessed: bool = False) -> Proofs:
    return Proofs(service().ledger, partial(projected, min_size), witnessed)


def _reply(bundle: Bundle) -> Response:
    return Response(bundle.to_bytes(), mimetype=JSON)


def _size_in(view: LogView, size: int | None) -> int:
    if size is not None and size > view.size:
        raise NotFound(f"The log's size is {view.size}, not yet {size}.", code="beyond-log")
    return size or view.size


def _is_this_ledger(proven: Proven) -> bool:
    with log_view() as view:
        try:
            require_pinned_root(view.authority, proven.authority.root_key)
        except CheckFailed as error:
            other = (
                f"The bundle is of another ledger, with root key {proven.authority.root_key.vkey}."
            )
            raise CheckFailed(other, code=error.code) from None
        if proven.ends.size > view.size:
            raise CheckFailed(f"The bundle is of size {proven.ends.size}, beyond this log's.")
        hold_bundle(view, proven)
    return True
