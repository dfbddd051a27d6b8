"""The memory that reading an upload or a bundle takes, as a multiple of its size."""

import subprocess
import sys
from collections.abc import Iterator

import msgspec

from benchmarks.workbench import Workbench
from ledger.ingest import collect
from ledger.ingest.text.decoding import Text
from tests.support import inputs, manifests, results
from tests.support.ledgers import World

_MIB = 1 << 20
# As the server reads one, but in one process. A small input first loads the code.
_READ = """
import sys
from ledger.errors import Refused
from ledger.ingest import Options, collect, preparation, read

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

def outcome(path):
    options = Options(observed="2026-01-01T00:00:00Z")
    try:
        with preparation.Spool() as spool:
            prepared = preparation.prepare(*read(collect([path]), options), options, spool)
            return f"{prepared.body.count:,} manifests"
    except Refused as error:
        return error.code

preparation.can_fork = lambda: False
outcome(sys.argv[1])
before, said = peak(), outcome(sys.argv[2])
print(peak() - before, said)
"""
_VERIFY = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
from ledger.errors import LedgerError
from ledger.verify.bundles.format import parse_bundle

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

before = peak()
try:
    said = f"{len(parse_bundle(open(sys.argv[2], 'rb').read()).entries):,} entries"
except LedgerError as error:
    said = error.message[:60]
print(peak() - before, said)
"""


def run(bench: Workbench) -> None:
    small, large = bench.new_path(), bench.new_path()
    small.write_bytes(inputs.as_bytes(manifests.bundle()))
    for script, inputs_read in ((_READ, _uploads(bench)), (_VERIFY, _bundles(bench))):
        for name, data in inputs_read:
            large.write_bytes(data)
            command = [sys.executable, "-c", script, small, large]
            grown, said = subprocess.check_output(command, text=True).strip().split(" ", 1)
            ratio = int(grown) / len(data)
            print(f"{name}, {len(data) / _MIB:.1f} MiB: {ratio:.1f} times its size ({said})")


def _bundles(bench: Workbench) -> Iterator[tuple[str, bytes]]:
    """A real bundle, with one member filled to 120 MiB. Each is read under a 2 GB cap."""
    with World(bench.new_path()) as world:
        (run,) = world.ingest()
        real = world.app.test_client().get(f"/api/v1/runs/{run}/bundle").json
    encode = msgspec.json.encode
    fillers = [
        ("entries", b"[]"),
        ("entries", encode(real["entries"][0])),
        ("entries", encode(real["entries"][0] | {"entry": "", "proof": []})),
        ("subjects", encode(run)),
        ("subjects", b'"ab"'),
        ("roots", b'{"size":1,"rootHash":"","proof":[]}'),
    ]
    for member, value in fillers:
        filled = b"[" + (value + b",") * (120 * _MIB // (len(value) + 1)) + value + b"]"
        name = f"a bundle with {member} of {len(value):,} bytes"
        yield name, encode(real | {member: msgspec.Raw(filled)})


def _uploads(bench: Workbench) -> Iterator[tuple[str, bytes]]:
    encode = msgspec.json.encode
    yield "the export, uncompressed", Text(*collect([bench.export])).start(1 << 30)
    yield "manifests in one object", encode(manifests.bundle(range(1000, 13_000)))
    yield "manifests in one list", encode([inputs.run_document(ns) for ns in range(1000, 13_000)])
    rows = (results.dataset_row(run_id=number, code="x = 1\n" * 900) for number in range(2000))
    yield "GPU MODE's rows", encode(results.dataset(*rows))
    yield "Liger's CSV", results.liger_csv([results.liger_row(n) for n in range(20_000)]).encode()
    page = inputs.page().replace("Canonical", "<p>Canonical", 1)
    yield "a page", f"<html>{'<p><b></b></p>' * 800_000}<pre>{page}</pre>".encode()
    start = b'{"apiVersion":"kernelindex.dev/v1alpha1","kind":"SoftwareProject","a":['
    for value in (b"[]", b"{}", b'{"a":0}', b"0.5", b'"ab"'):
        yield f"a list of {value.decode()}", start + (value + b",") * 600_000 + b"0]}"
    yield "YAML of lists", b"apiVersion: kernelindex.dev/v1alpha1\na: [" + b"[]," * 600_000
