"""Verifying a file: its manifests against the ledger's records, or else its bytes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from ledger.errors import CheckFailed, NotFound, Refused, TooLarge
from ledger.pure.bundles import Proven
from ledger.pure.bundles.format import MAX_SUBJECTS
from ledger.pure.bundles.subjects import INGESTED_FILE, Json
from ledger.pure.sources import Inconsistent, InputFile, Item, read
from ledger.pure.verifying.comparing import Comparison
from ledger.pure.verifying.proofs import Prover
from ledger.pure.verifying.report import Demands, Report

_BATCH = MAX_SUBJECTS - 1  # the file's own digest travels with the first
_BATCH_BYTES = 8 << 20


def verify_file(
    file: InputFile,
    prover: Prover,
    demands: Demands,
    *,
    max_manifests: int | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Json:
    check = _FileCheck(file, prover, Report(demands))
    try:
        check.run(max_manifests, progress)
    except NotFound as error:
        check.report.fail("absent", file.name, error.message)
    except CheckFailed as error:
        check.report.fail_with(error)
    return check.report.to_json()


class _FileCheck:
    def __init__(self, file: InputFile, prover: Prover, report: Report) -> None:
        self.file, self.prover, self.report = file, prover, report
        hasher = hashlib.sha256()
        with file.open() as stream:
            while piece := stream.read(1 << 20):
                hasher.update(piece)
        self.digest = "sha256:" + hasher.hexdigest()
        self._refusal: Refused | None = None
        self._counted: set[bytes] = set()

    def run(self, max_manifests: int | None, progress: Callable[[int], None]) -> None:
        report, batches = self.report, self._batches()
        items = next(batches, [])
        is_long = len(items) == _BATCH
        # The ingester signed every byte of such a file, so its manifests need no proof each.
        skippable = is_long and not report.demands.min_level
        proven = self._prove([] if skippable else items, self.digest)
        as_blob = proven.subjects[self.digest]
        if as_blob and as_blob["kind"] == INGESTED_FILE and not as_blob["void"]:
            report.notes.append(f"It is, byte for byte, a file of ingestion {as_blob['index']}.")
            if skippable:
                report.notes.append("Its runs were not looked up. --min-level does so for each.")
            # Its manifests may have been read with options, or beside other files.
            if skippable or not any(proven.subjects[item.manifest.digest] for item in items):
                return report.add(as_blob)
        elif items:
            report.notes.append(
                "The file is not one that was ingested. Its manifests were compared, and of a "
                "page the headline, metrics, date and ids; other text was not."
            )
        if not items and not isinstance(self._refusal, Inconsistent):
            return self._by_bytes(as_blob)
        done = 0
        while items and not report.is_full:
            done += len(items)
            if max_manifests is not None and done > max_manifests:
                raise TooLarge(
                    f"Over {max_manifests:,} manifests: verify them with `kledger verify`."
                )
            self._compare(items, self._prove(items) if skippable or done > len(items) else proven)
            progress(done)
            items = next(batches, [])
        self._explain_refusal()

    def _batches(self) -> Iterator[list[Item]]:
        items = self._items()
        while True:
            batch, size = [], 0
            for item in islice(items, _BATCH):
                batch.append(item)
                if (size := size + len(item.manifest.content)) > _BATCH_BYTES:
                    break
            if not batch:
                return
            yield batch

    def _items(self) -> Iterator[Item]:
        try:
            for reading in read([self.file]):
                yield from reading.items
                self.report.notes += reading.notes
        except Refused as refusal:
            self._refusal = refusal

    def _prove(self, items: Sequence[Item], *more: str) -> Proven:
        digests = list(dict.fromkeys([*(item.manifest.digest for item in items), *more]))
        proven = self.prover(digests)
        if list(proven.subjects) != digests:
            raise CheckFailed("The ledger's proof is about other digests than were asked for.")
        self.report.rest_on(proven)
        return proven

    def _compare(self, items: Sequence[Item], proven: Proven, printed: str | None = None) -> None:
        Comparison(self.prover, self.report, proven).run(items, printed)
        for item in items:
            digest = item.manifest.digest
            short = bytes.fromhex(digest[7:39])
            if (subject := proven.subjects[digest]) and short not in self._counted:
                self._counted.add(short)
                self.report.add(subject)

    def _by_bytes(self, as_blob: Json | None) -> None:
        if as_blob:
            return self.report.add(as_blob)
        if isinstance(self._refusal, TooLarge):
            raise self._refusal
        self.report.fail("absent", self.file.name, f"The ledger holds no file {self.digest}.")
        for problem in self._refusal.problems if self._refusal else ():
            self.report.notes.append(f"It was not read as manifests: {problem}")

    def _explain_refusal(self) -> None:
        refusal = self._refusal
        if refusal is None:
            return
        if isinstance(refusal, TooLarge) and not self.report.has_failed:
            raise refusal
        self.report.fail_with(CheckFailed(refusal.message, problems=refusal.problems))
        if isinstance(refusal, Inconsistent) and (items := refusal.items[:_BATCH]):
            self._compare(items, self._prove(items), refusal.printed_digest)
