"""Reruns, with their kits, runners and budget."""

import os
import secrets
import time
from collections.abc import Callable, Iterator

import msgspec

from keys.dsse import Envelope
from kledger.client.connection import API, Json
from kledger.client.signing import SigningCalls, named_text
from ledger.errors import NotFound, Refused, Unavailable
from ledger.pure.events.budget import BudgetSet
from ledger.pure.events.kits import KitApproved, KitAttached, KitRejected
from ledger.pure.events.reruns import OPEN, RerunCancelled, RerunRequested
from ledger.pure.manifests import Manifest, parse_manifest
from ledger.pure.provenance import KitRef

_POLL_SECONDS = 0.5
_PAGE = 200


class RerunCalls(SigningCalls):
    def request_rerun(self, run: str) -> Json:
        """A receipt, with the rerun's `id`."""
        body = RerunRequested(self._digest_of(run), secrets.token_hex(16))
        return self.submit(self._signed(body))

    def rerun(self, rerun_id: int) -> Json:
        """One rerun as the log has it now, with its samples."""
        found = self._json("GET", f"{API}/reruns/{rerun_id}")
        if found["ended"]:
            self._saw(found["ended"]["index"] + 1)
        return found

    def wait_for_rerun(
        self, rerun_id: int, timeout: float, watch: Callable[[Json], None] = lambda _: None
    ) -> Json:
        """The rerun once it is over, or as it stands after `timeout` seconds. Outlasts outages."""
        deadline = time.monotonic() + timeout
        while True:
            left = deadline - time.monotonic()
            try:
                found = self.rerun(rerun_id)
            except Unavailable:
                if left <= 0:
                    raise
            else:
                if found["state"] not in OPEN or left <= 0:
                    return found
                watch(found)
            time.sleep(min(_POLL_SECONDS, left))

    def reruns(self, run: str | None = None, *, state: str | None = None) -> Iterator[Json]:
        """Newest first."""
        return self._pages("/reruns", limit=_PAGE, run=run, state=state)

    def queue(self) -> Iterator[Json]:
        """The reruns that are not over, oldest first, each with its `waitingFor`."""
        return self._pages("/queue", limit=_PAGE)

    def cancel_rerun(self, rerun_id: int, reason: str) -> Json:
        digest, text = named_text(reason)
        body = RerunCancelled(self.rerun(rerun_id)["run"], rerun_id, digest)
        return self.submit(self._signed(body, [text]))

    def runners(self) -> list[Json]:
        return list(self._pages("/runners"))

    def heartbeat(self, envelope: Envelope) -> Json:
        """A runner's call. The reply's `job` is its lease, or null."""
        return self._post("/heartbeats", envelope.to_dict())

    def budget(self) -> Json:
        return self._json("GET", f"{API}/budget")

    def set_budget(self, seconds: int | None) -> Json:
        """Of device time in any 24 hours. None lifts the limit."""
        return self._submit_in_turn(
            lambda: self._signed(BudgetSet(seconds, self.budget()["lastStatement"]))
        )

    def attach_kit(self, run: str, *paths: str | os.PathLike[str]) -> Json:
        """Give a run the kit in these files, which must agree with the run's digests."""
        from ledger.pure.sources import collect, kit_for_run

        state = self.run(run)
        own = self._held(state["digest"])
        if own is None:
            raise Refused("The run's manifest was erased, so no kit can be held against it.")
        implementation, workload, operation, protocol = (
            self._held(state[part]["digest"])
            for part in ("implementation", "workload", "operation", "protocol")
        )
        files = collect([os.fspath(path) for path in paths], None)
        kit, blobs = kit_for_run(files, implementation, workload, operation, own, protocol)
        body = KitAttached(own.digest, kit, tuple(sorted(blobs)))
        return self.submit(self._signed(body, list(blobs.values()))) | {"kit": kit.digest}

    def approve_kit(self, run: str, kit: str | None = None) -> Json:
        """`kit` is a digest or its start. It may be left out where the run has just one."""
        digest, chosen = self._kit_of(run, kit)
        return self.submit(self._signed(KitApproved(digest, chosen))) | {"kit": chosen.digest}

    def reject_kit(self, run: str, reason: str, kit: str | None = None) -> Json:
        (digest, chosen), (named, text) = self._kit_of(run, kit), named_text(reason)
        receipt = self.submit(self._signed(KitRejected(digest, chosen, named), [text]))
        return receipt | {"kit": chosen.digest}

    def kit_of(self, run: str, kit: str | None = None) -> KitRef:
        return self._kit_of(run, kit)[1]

    def _kit_of(self, run: str, kit: str | None) -> tuple[str, KitRef]:
        self.ledger()  # so that the state is that of the log's end
        state, start = self.run(run), "sha256:" + (kit or "").removeprefix("sha256:")
        found = [one for one in state["kits"] if one["digest"].startswith(start)]
        found = [one for one in found if not one["rejected"]] or found
        if not found:
            raise NotFound(f"The run has no {'such ' * bool(kit)}kit.", code="unknown-kit")
        if len(found) > 1:
            digests = ", ".join(one["digest"][7:19] for one in found)
            raise Refused(f"The run has several kits. Name one: {digests}.", code="ambiguous")
        members = {name: found[0][name] for name in KitRef.__struct_fields__}
        return state["digest"], msgspec.convert(members, KitRef)

    def _held(self, digest: str | None) -> Manifest | None:
        try:
            document = self.manifest(digest)["manifest"] if digest else None
        except NotFound:
            return None
        return parse_manifest(document) if document else None
