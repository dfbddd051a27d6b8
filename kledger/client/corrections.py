"""A maintainer's corrections. With `dry_run`, each returns the ranks that it would change."""

from kledger.client.connection import Json, segment
from kledger.client.signing import SigningCalls, named_text
from ledger.pure.events import corrections
from ledger.pure.events.erasure import MAX_ERASED_AT_ONCE, BlobsErased


class CorrectionCalls(SigningCalls):
    def retract(self, run: str, reason: str, *, dry_run: bool = False) -> Json:
        return self._correct(corrections.RunRetracted, run, reason, dry_run)

    def reinstate(self, run: str, reason: str, *, dry_run: bool = False) -> Json:
        """Undo a retraction, or failing that a supersession."""
        return self._correct(corrections.RunReinstated, run, reason, dry_run)

    def supersede(self, old: str, new: str, reason: str, *, dry_run: bool = False) -> Json:
        return self._correct(
            corrections.RunSuperseded, old, reason, dry_run, by=self._digest_of(new)
        )

    def dispute(self, run: str, reason: str, *, dry_run: bool = False) -> Json:
        return self._correct(corrections.DisputeOpened, run, reason, dry_run)

    def resolve_dispute(self, run: str, reason: str, *, dry_run: bool = False) -> Json:
        return self._correct(corrections.DisputeResolved, run, reason, dry_run)

    def erasure_plan(self, digest: str) -> list[str]:
        """The blob or manifest, with every kit's or ingested file that also holds it."""
        return list(self._get(f"/erasure-plans/{segment(digest)}")["digests"])

    def erase(self, digest: str, reason: str) -> Json:
        """Erase all of `erasure_plan(digest)`, for good. A long plan takes several events."""
        blobs, (named, text) = self.erasure_plan(digest), named_text(reason)
        for start in reversed(range(0, len(blobs), MAX_ERASED_AT_ONCE)):
            some = tuple(blobs[start : start + MAX_ERASED_AT_ONCE])
            receipt = self.submit(self._signed(BlobsErased(some, named), [text]))
        return receipt | {"erased": blobs}

    def _correct(
        self, kind: type[corrections.Correction], run: str, reason: str, dry_run: bool, **more: str
    ) -> Json:
        if dry_run:
            return self._get(f"/runs/{segment(run)}/preview", correction=kind.PREDICATE, **more)
        named, text = named_text(reason)

        def sign() -> Json:
            self.ledger()  # so that the state is that of the log's end
            state = self.run(run)
            body = kind(run=state["digest"], reason=named, previous=state["lastCorrection"], **more)
            return self._signed(body, [text])

        return self._submit_in_turn(sign)
