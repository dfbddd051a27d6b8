"""Calls that only read."""

import time
from collections.abc import Iterator

from kledger.client.connection import API, Connection, Json, segment
from ledger.errors import CheckFailed
from ledger.pure.canonical import digest_bytes

_PAGE = 200


class ReadCalls(Connection):
    """A `run` is a digest, an upstream id, a prefix of either, or an external id."""

    def run(self, run: str, *, at: int | str | None = None) -> Json:
        """A run's state, now or at a past log size or time."""
        return self._get(f"/runs/{segment(run)}", at=at)

    def trail(self, run: str, *, at: int | str | None = None) -> Iterator[Json]:
        return self._pages(f"/runs/{segment(run)}/trail", "events", at=at)

    def runs(self, **filters: str | None) -> Iterator[Json]:
        """Filters: operation, hardware, source, status, level, finding, q and since."""
        return self._pages("/runs", "items", limit=_PAGE, **filters)

    def notes(self, run: str) -> Iterator[Json]:
        """Attestations and reports, newest first."""
        return self._pages(f"/runs/{segment(run)}/attestations", limit=_PAGE)

    def cohort(self, comparison_key: str) -> Iterator[Json]:
        return self._pages(f"/cohorts/{segment(comparison_key)}", limit=_PAGE)

    def records(self, cohort: str | None = None) -> Iterator[Json]:
        return self._pages("/records", limit=_PAGE, cohort=cohort)

    def findings(self, **filters: str | None) -> list[Json]:
        return list(self._pages("/findings", "items", **filters))

    def manifest(self, digest: str) -> Json:
        return self._get(f"/manifests/{segment(digest)}")

    def keys(self) -> Iterator[Json]:
        return self._pages("/keys", limit=_PAGE)

    def key(self, fingerprint: str) -> Json:
        return self._json("GET", f"{API}/keys/{segment(fingerprint)}")

    def event(self, index: int) -> Json:
        return self._json("GET", f"{API}/events/{index}")

    def events(
        self,
        after: int | None = None,
        *,
        type: str | None = None,
        actor: str | None = None,
        follow: bool = False,
        interval: float = 1.0,
    ) -> Iterator[Json]:
        """Events past index `after`, oldest first. With `follow`, it waits for more for ever."""
        while True:
            query = {"cursor": after, "type": type, "actor": actor, "limit": _PAGE}
            given = {name: value for name, value in query.items() if value is not None}
            page = self._json("GET", f"{API}/events", params=given)
            for event in page["items"]:
                after = event["index"]
                self._saw(event["index"] + 1)
                yield event
            if page["next"] is None:
                if not follow:
                    return
                time.sleep(interval)

    def blob(self, digest: str) -> bytes:
        """A blob's bytes, checked against its digest."""
        hexadecimal = digest.removeprefix("sha256:")
        with self._open("GET", f"/blobs/sha256/{segment(hexadecimal)}") as response:
            content = response.read()
        if digest_bytes(content) != f"sha256:{hexadecimal}":
            raise CheckFailed(f"The ledger sent other bytes than those of blob {digest}.")
        return content

    def export(self, format: str = "jsonl", **filters: str | None) -> Iterator[bytes]:
        query = self._fresh({"format": format, **filters})
        with self._open("GET", f"{API}/export", params=query) as response:
            yield from response.iter_bytes()

    def answer(self, path: str, min_size: int, **query: object) -> Json:
        """Any read under /api/v1, as the ledger gives it once it has projected `min_size`."""
        self._saw(min_size)
        return self._get(path, **query)

    def release(self) -> str:
        """The version of Kernel Ledger that the server says it runs."""
        return str(self._json("GET", f"{API}/openapi.json").get("info", {}).get("version"))

    def _digest_of(self, run: str) -> str:
        return str(self.run(run)["digest"])
