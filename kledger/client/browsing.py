"""What surrounds runs: details, citations, comparisons, counts and serving runs."""

from collections.abc import Iterator

from kledger.client.connection import Connection, Json, segment


class BrowsingCalls(Connection):
    def overview(self) -> Json:
        """How many runs there are, by level, source and hardware."""
        return self._get("/overview")

    def details(self, run: str, *, at: int | str | None = None) -> Json:
        """A run's operation, workload and implementation manifests, and its artifacts."""
        return self._get(f"/runs/{segment(run)}/details", at=at)

    def kits(self, run: str) -> list[Json]:
        return list(self._pages(f"/runs/{segment(run)}/kits"))

    def citation(self, run: str, *, at: int | str | None = None) -> Json:
        return self._get(f"/runs/{segment(run)}/citation", at=at)

    def changes(self, run: str, since: int | str) -> Json:
        """How a run's standing differs from that at a past log size or time."""
        return self._get(f"/runs/{segment(run)}/changes", since=since)

    def compare(self, *runs: str) -> Json:
        """Two to eight runs side by side, with whatever makes them incomparable."""
        return self._get("/compare", run=list(runs))

    def news(self, kind: str | None = None) -> list[Json]:
        """The latest of each kind: `record`, `retraction` and `verdict`."""
        return list(self._pages("/news", kind=kind))

    def serving_runs(self, q: str | None = None) -> Iterator[Json]:
        return self._pages("/serving-runs", q=q)

    def serving_run(self, digest: str) -> Json:
        return self._get(f"/serving-runs/{segment(digest)}")
