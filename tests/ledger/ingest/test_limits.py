"""Each input is read in a process whose memory is capped."""

import gzip
import subprocess
import sys

import pytest

from ledger.ingest.limits import MAX_FILE_BYTES, MAX_LINES, MIB
from ledger.ingest.text.decoding import zstd
from tests.support import inputs as i
from tests.support import manifests as m

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_AS")

READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]) << 20,) * 2)
from ledger.errors import Refused
from ledger.ingest import collect, read
try:
    print(sum(1 for reading in read(collect([sys.argv[1]])) for _ in reading.items))
except Refused as error:
    print(error.code, error)
"""
LINE = i.as_bytes([m.project()])
YAML = b"apiVersion: kernelindex.dev/v1alpha1\nkind: SoftwareProject\n"


def read_capped(tmp_path, data, cap_mib=400):
    (tmp_path / "input").write_bytes(data)
    command = [sys.executable, "-c", READ, tmp_path / "input", str(cap_mib)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def repeated(start, piece, times, compress=zstd.compress):
    return compress(start) + compress(piece) * times


def laughs():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)]
    return YAML + b"a0: &a0 lol\n" + "".join(levels).encode()


def oversized_manifest():
    project = m.project()
    project["spec"]["packages"] = [{"ecosystem": "pypi", "name": "n" * 200}] * 6000
    return i.as_bytes(project)


PAST_A_LIMIT = {
    "expanded size": (lambda: repeated(LINE, b" " * MIB, MAX_FILE_BYTES // MIB), "1,024 MiB"),
    "line length": (lambda: repeated(LINE + b'{"a":"', b"x" * MIB, 99, gzip.compress), "longer"),
    "value size": (lambda: repeated(LINE + b"[\n", b" " * MIB + b"\n", 99), "larger than"),
    "lines": (lambda: LINE + b"\n" * MAX_LINES, "2,000,000 lines"),
    "members": (lambda: LINE + b'{"a":[' + b"{}," * 5 * MIB + b"{}]}", "members"),
    "JSON nesting": (lambda: b'{"a":' + b"[" * MIB, "nested"),
    "YAML nesting": (lambda: YAML + b"a: " + b"[" * 300, "nested"),
    "YAML size": (lambda: YAML + b"# comment\n" * MIB, "at most 2 MiB"),
    "page prose": (lambda: i.page().replace("Identity", "a " * MIB).encode(), "1 MiB of text"),
    "YAML expansion": (laughs, "aliases expand"),
    "manifest size": (oversized_manifest, "1,048,576 bytes"),
    "page size": (lambda: repeated(i.page().encode(), b"text " * MIB + b"\n", 20), "a page"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_names_it(tmp_path, limit):
    make, expected = PAST_A_LIMIT[limit]
    output = read_capped(tmp_path, make())
    assert output.startswith("too-large")
    assert expected in output


def test_unclosed_html_tags_take_little_memory(tmp_path):
    assert read_capped(tmp_path, b"<html>" + b"<a " * MIB).startswith("invalid-input")


def test_formatting_tags_that_are_never_closed_take_little_memory(tmp_path):
    bold = b"".join(b"<b a=%d>" % number for number in range(5000))
    assert read_capped(tmp_path, b"<p>" + bold + b"<p>x" * 5000).startswith("invalid-input")


def test_an_export_larger_than_memory_is_streamed(tmp_path):
    rows = i.export_rows()
    rows[3]["row"]["value"] = "x" * MIB
    data = repeated(b"", i.as_bytes(rows), 250)
    assert read_capped(tmp_path, data, cap_mib=200) == f"{2 * 250 + 2}\n"
