"""Whatever is done to a file, reading gives a result that can be derived again, or a refusal."""

import copy
import gzip
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.errors import Refused
from ledger.ingest import kit_files, read
from ledger.ingest.text.decoding import zstd
from tests.support import inputs as i
from tests.support import manifests as m

EXAMPLES = settings(max_examples=int(os.environ.get("KLEDGER_TEST_FUZZ_EXAMPLES", "300")))

AXES = i.definition()["axes"] | {"half": {"type": "expr", "expression": "width // 2"}}
HARNESS = {"name": "kernel-ledger", "version": "1", "timer": "wall-clock"}
RECORDS = [
    {"a.json": i.run_document()},
    {"a.json": m.bundle()},
    {"a.jsonl": i.export_rows()},
    {"a.jsonl": [{"manifest": m.run(), "source": {"name": "a", "rank": 1}}]},
    i.kit(definition=i.definition(axes=AXES)),
    i.kit(trace=[i.trace(i.case(tolerance={"max_atol": 1}), harness=HARNESS, log="log")]),
    i.leaderboard(),
]
YAML = "apiVersion: kernelindex.dev/v1alpha1\nkind: SoftwareProject\nmetadata: {name: &n a}\n"
TEXTS = [
    *RECORDS,
    {"a.txt": i.page()},
    {"a.html": f"<html><pre>{i.page()}</pre></html>"},
    {"a.yaml": YAML + 'spec:\n  name: *n\n  homepage: "https://example.org/\\x41"\n'},
    {"a.gz": gzip.compress(i.page().encode(), mtime=0)},
    {"a.zst": zstd.compress(i.as_bytes(i.export_rows()))},
]
AWKWARD = [None, True, -1, 0, 2**53, 10**400, 1e16, 1e308, -0.0, float("nan"), float("inf")]
AWKWARD += [
    "",
    "é",
    "\0",
    "x" * 300,
    "٣",
    "../x",
    "9" * 5000,
    "0001-01-01T00:00+01:00",
    [],
    {},
    [[]],
]
FRAGMENTS = [
    b'"',
    b"{",
    b"}",
    b"[",
    b"\n",
    b"\\ud800",
    b"\xff",
    b"\0",
    b"*n",
    b"<![",
    b"```",
    b"? ",
]


def check(files):
    try:
        readings = read(i.files_of(files, named=False))
        for reading in readings:
            list(reading.items)
    except Refused as error:
        assert error.problems
        assert str(error).encode()
        return
    for item in i.items_of(files, named=False):
        if item.kit:
            assert "definition.json" in kit_files(item.kit.digest, item.artifacts.get)


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@EXAMPLES
@given(st.sampled_from(TEXTS), st.data())
def test_damaged_bytes(files, data):
    name = data.draw(st.sampled_from(sorted(files)))
    content = bytearray(i.as_bytes(files[name]))
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        end = start + data.draw(st.sampled_from([0, 1, 2, 40, 9999]))
        content[start:end] = data.draw(st.sampled_from(FRAGMENTS) | st.binary(max_size=3))
    check(files | {name: bytes(content)})


@EXAMPLES
@given(st.sampled_from(RECORDS), st.data())
def test_wrong_values(files, data):
    files = copy.deepcopy(files)
    for _ in range(data.draw(st.integers(1, 2))):
        if not (choices := [place for file in files.values() for place in places(file)]):
            break
        parent, key = data.draw(st.sampled_from(choices))
        if data.draw(st.integers(0, 5)) == 0:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(data.draw(st.sampled_from(AWKWARD) | st.text(max_size=5)))
    check(files)


@EXAMPLES
@given(st.data())
def test_kit_records_in_any_arrangement_of_files(data):
    records = [i.definition(), i.definition("other", op_type="other"), i.case(), i.case(9)]
    records += [i.solution(), i.solution(of="other"), i.solution(code="def run(): ...")]
    records += [i.trace(), i.trace(of="other"), i.trace(i.case(5)) | {"evaluation": None}]
    names = st.sampled_from([f"{folder}{n}.jsonl" for folder in ("", "a/", "b/") for n in "123"])
    contents = st.lists(st.sampled_from(records), min_size=1, max_size=3)
    check(data.draw(st.dictionaries(names, contents, min_size=1, max_size=6)))
