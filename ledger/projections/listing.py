"""What lists filter, sort, count and search a run by."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from ledger.manifests import Manifest
from ledger.manifests.display import SEPARATOR, one_line
from ledger.manifests.facts import nanoseconds, observed_order
from ledger.projections import tables, words
from ledger.projections.description import Description
from ledger.runs import findings
from ledger.runs.evidence import LEVELS, level_of
from ledger.verdicts.hardware import product_of

# A run's trust is its level's place among the levels, or this where its number is in doubt.
DOUBTED = -1
VERIFIED = LEVELS.index("verified")

_NOT_IN_ADDRESS = re.compile(r"\A\.|[/\\]")
_WITHOUT_SEPARATORS = str.maketrans("", "", "-T:")
_ADD_TO_TALLY = sa.text(
    f"INSERT INTO {tables.tallies.name} AS t VALUES (:kind, :key, :card, :name, :runs, :verified) "
    'ON CONFLICT (kind, "key", card, name) DO UPDATE '
    "SET runs = t.runs + excluded.runs, verified = t.verified + excluded.verified"
)


class RunRow(NamedTuple):
    """A row of the runs table."""

    run: int
    digest: str
    status: str
    level: str
    trust: int
    listed: int
    submission: str | None
    source: str | None
    source_rank: int | None
    publisher: str | None
    observed: str
    operation: str | None
    operation_name: str
    axes: str | None
    card: str
    product: str
    hardware: str
    authors: str
    project: str | None
    log: str | None
    duplicate_of: str | None


class SortKeys(NamedTuple):
    """A row of the sort keys' table."""

    run: int
    cohort: int
    name_words: int
    value: float | None
    trust: int
    observed: int


def run_row(one: Description) -> RunRow:
    run, source, level = one.run, one.run.recorded.source, level_of(one.run)
    workload, product = one.manifests.get("workload"), one_line(one.hardware or "")
    axes = workload.spec.get("axes") if workload else None
    return RunRow(
        run=one.key,
        digest=run.digest,
        status=run.facts.status,
        level=level,
        trust=DOUBTED if _is_doubted(one) else LEVELS.index(level),
        listed=int(run.listed),
        submission=run.submission.state if run.submission else None,
        source=source.name if source else None,
        source_rank=source.rank if source else None,
        publisher=one.credit.publisher,
        observed=observed_order(run.facts.observed_at),
        operation=one.parts.get("operation"),
        operation_name=one_line(one.names.get("operation") or "")[:200],
        axes=None if axes is None else msgspec.json.encode(axes, order="sorted").decode(),
        card=card_key(product),
        product=product,
        hardware=f" {' '.join(words.words_of(f'{product} {_architecture(one)}'))} ",
        authors="\n".join(one.credit.authors),
        project=one.credit.project,
        log=log_of(one),
        duplicate_of=run.duplicate_of,
    )


def sort_keys(one: Description, row: RunRow) -> SortKeys:
    run, primary, value = one.run, one.run.facts.primary, None
    if primary and not run.unranked:
        value = float(nanoseconds(primary) or primary.value)
    cohort = short_digest(run.comparison_key) if run.comparison_key else -row.run
    seconds = int(row.observed[:19].translate(_WITHOUT_SEPARATORS))
    return SortKeys(
        row.run, cohort, len(words.words_of(row.operation_name)), value, row.trust, seconds
    )


def search_document(one: Description, row: RunRow, shapes: dict[str, list[str]]) -> str:
    """`shapes` caches tokens by manifest, since many runs share a workload."""
    source = one.run.recorded.source
    operation, kernel = one.manifests.get("operation"), one.manifests.get("implementation")
    operations = [row.operation_name]
    operations += [operation.metadata["name"], operation.spec["family"]] if operation else []
    named = {
        "operation": operations,
        "gpu": (row.product, _architecture(one)),
        "author": one.credit.authors,
        "project": (row.project,),
        "language": (kernel.spec["callable"]["language"],) if kernel else (),
        "": (
            *(one.title or "").split(SEPARATOR),
            one.names.get("implementation"),
            row.source,
            source.external_id if source else None,
            row.level,
            row.status if row.status == "passed" else f"failed {row.status}",
        ),
    }
    tokens = [words.operation_token(name) for name in operations if name]
    tokens += [words.exact_token(kind, key) for kind, key, _ in _owners(row)]
    for field, names in named.items():
        for name in names:
            tokens += words.name_tokens(name, field) if name and name != "unknown" else ()
    for manifest in filter(None, (operation, one.manifests.get("workload"))):
        tokens += _shape_tokens(manifest, shapes)
    # Where no tensor gives the run's dtype, a kernel that supports only one does.
    supported = kernel.spec["support"]["dtypes"] if kernel else []
    if len(supported) == 1 and not any(token.startswith(":dtype:") for token in tokens):
        tokens += words.name_tokens(supported[0], "dtype") if supported[0] != "unknown" else ()
    return words.document(tokens, "" if row.listed else words.UNLISTED)


def update_tallies(target: sa.Connection, old: Iterable[RunRow], new: Iterable[RunRow]) -> None:
    """By differences, so that a write costs the same in a ledger of any size."""
    runs: Counter[tuple[str, str, str, str]] = Counter()
    verified = runs.copy()
    for step, rows in ((-1, old), (1, new)):
        for row in rows:
            for kind, key, name in _tallied_under(row) if row.listed else ():
                runs[kind, key, row.card, name] += step
                verified[kind, key, row.card, name] += step * (row.trust >= VERIFIED)
    columns = tables.tallies.columns.keys()
    changed = [(*key, runs[key], verified[key]) for key in runs if runs[key] or verified[key]]
    if changed:
        target.execute(_ADD_TO_TALLY, [dict(zip(columns, row, strict=True)) for row in changed])
    if any(count < 0 for count in runs.values()):
        target.execute(tables.tallies.delete().where(tables.tallies.c.runs == 0))


@lru_cache(maxsize=256)
def card_key(product: str) -> str:
    """Such as "nvidia-h100-sxm", for every name that the card goes by."""
    known = product_of(product)
    return "-".join(words.words_of(known.name if known else product))[:100]


def name_key(name: str) -> str:
    """An author's or a project's name, as one segment of an address."""
    return _NOT_IN_ADDRESS.sub("_", name)


def short_digest(digest: str) -> int:
    return int(digest[7:22], 16)


def log_of(one: Description) -> str | None:
    """None for a submission that was never accepted, which must put no finding on other runs."""
    is_compared = "run" in one.manifests and one.run.was_listed
    return findings.evidence_log(one.manifests["run"]) if is_compared else None


def _is_doubted(one: Description) -> bool:
    run, grave = one.run, any(found.severity == "grave" for found in one.findings)
    return grave or run.facts.status != "passed" or bool(run.corrections.retraction) or run.disputed


def _architecture(one: Description) -> str:
    environment = one.manifests.get("environment")
    return str(environment.spec["hardware"]["architecture"]) if environment else ""


def _shape_tokens(manifest: Manifest, shapes: dict[str, list[str]]) -> list[str]:
    if manifest.digest not in shapes:
        shapes[manifest.digest] = words.shape_tokens(manifest)
    return shapes[manifest.digest]


def _owners(row: RunRow) -> Iterator[tuple[str, str, str]]:
    """The kind, key and name of each thing that has a page of its runs."""
    if row.card:
        yield "card", row.card, row.product
    for name in row.authors.splitlines():
        yield "author", name_key(name), name
    if row.project:
        yield "project", name_key(row.project), row.project


def _tallied_under(row: RunRow) -> Iterator[tuple[str, str, str]]:
    yield from _owners(row)
    yield "level", row.level, row.status
    if row.operation:
        yield "operation", row.operation, row.operation_name
    if row.publisher:
        yield "publisher", row.publisher, row.publisher
