"""Runs written out for other tools, or for another ledger."""

from collections.abc import Callable, Iterator, Sequence

import sqlalchemy as sa

from ledger.db.database import in_groups
from ledger.events.manifest_state import load_manifest_state
from ledger.ingest.writing import csv_row, manifest_line
from ledger.log.view import LogView
from ledger.projections.description import describe_runs
from ledger.projections.tables import runs
from ledger.queries.filters import RunFilter
from ledger.queries.paging import Json
from ledger.queries.states import states_by_key
from ledger.runtime.ledger import Ledger

Group = Sequence[sa.Row[int, str]]

_RUNS_AT_ONCE = 200
_CSV_HEADER = (
    *("digest", "title", "operation", "workload", "implementation", "hardware", "status"),
    *("metric", "statistic", "unit", "value", "observedAt", "source", "externalId"),
    *("comparisonKey", "rank", "level", "retracted", "disputed", "supersededBy", "findings"),
)


def export_manifests(ledger: Ledger, size: int, wanted: RunFilter) -> Iterator[bytes]:
    """JSONL: each run, after those manifests it refers to that have not been written yet."""
    written: set[str] = set()

    def lines(view: LogView, group: Group) -> Iterator[bytes]:
        part = view.at(size)
        for one in describe_runs(part, [row.digest for row in group]):
            for manifest in one.manifests.values():
                if manifest.digest not in written:
                    held = load_manifest_state(part, manifest.digest)
                    yield manifest_line(manifest, held.source if held else None)
                    written.add(manifest.digest)

    return _pieces(ledger, size, wanted, lines)


def export_csv(ledger: Ledger, size: int, wanted: RunFilter) -> Iterator[bytes]:
    def lines(view: LogView, group: Group) -> Iterator[bytes]:
        states = states_by_key(view, [row.run for row in group]).values()
        return (csv_row(_cells(state)).encode() for state in states)

    yield csv_row(_CSV_HEADER).encode()
    yield from _pieces(ledger, size, wanted, lines)


def _pieces(
    ledger: Ledger, size: int, wanted: RunFilter, lines: Callable[[LogView, Group], Iterator[bytes]]
) -> Iterator[bytes]:
    """The runs that the log had at `size`. A transaction a piece, so a slow reader holds none."""
    with ledger.projected(size) as view:
        keys = sorted(key for key in view.connection.scalars(wanted.keys(view)) if key < size)
    for group in in_groups(keys, _RUNS_AT_ONCE):
        query = sa.select(runs.c.run, runs.c.digest).where(runs.c.run.in_(group))
        with ledger.projected(size) as view:
            piece = b"".join(lines(view, view.connection.execute(query.order_by(runs.c.run)).all()))
        yield piece


def _cells(state: Json) -> list[object]:
    source = state["source"] or {}
    flat = state | (state["primary"] or {})
    flat |= {part: state[part]["name"] for part in ("operation", "workload", "implementation")}
    flat |= {
        "source": source.get("name"),
        "externalId": source.get("externalId"),
        "level": state["evidence"]["level"],
        "findings": " ".join(finding["code"] for finding in state["findings"]),
    }
    return [flat.get(column) for column in _CSV_HEADER]
