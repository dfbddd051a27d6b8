import gzip
import re

import pytest

from ledger.ingest.text.decoding import zstd
from tests.support import inputs as i
from tests.support import manifests as m

INPUTS = {
    "page": {"a.txt": i.page()},
    "run": {"a.json": i.run_document()},
    "bundle": {"a.json": m.bundle()},
    "export": {"a.jsonl": i.export_rows()},
    "kit": i.kit(solution=i.solution(code=i.KERNEL + "# é\r\n")),
    "leaderboard": i.leaderboard(),
}
SAVES = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "non-breaking indents": lambda text: re.sub(r"(?m)^ +", lambda s: "\xa0" * len(s[0]), text),
    "non-breaking colons": lambda text: text.replace('": ', '":\xa0'),
    "prose": lambda text: f"See [1] and {{this}}: {text}\nRegards",
    "code fence": lambda text: f"Results:\n```json\n{text}\n```\n",
    "gzip": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "zstd": lambda text: b"".join(zstd.compress(t.encode()) for t in (text[:99], text[99:])),
    "gzip of UTF-16": lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16")),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", INPUTS)
def test_the_same_items_however_the_files_were_saved(name, save):
    saved = {n: SAVES[save](i.as_bytes(content).decode()) for n, content in INPUTS[name].items()}
    assert i.items_of(saved) == i.items_of(INPUTS[name])


@pytest.mark.parametrize("text", ["a\xa0b", "e\u0301", "a\ufeffb", "```", "a\u2028b", '}{"'])
def test_text_inside_a_value_is_never_altered(text):
    project = m.project()
    project["spec"]["name"] = text
    (item,) = i.items_of(i.as_bytes(project).decode().replace("\n  ", "\n\xa0\xa0"))
    assert item.manifest.spec["name"] == text


def test_a_mixture_of_encodings_is_refused():
    line = i.as_bytes([i.run_document()])
    error = i.refusal_of(line + line.decode().encode("cp1252"))
    assert error.problems[0].where == "input, line 2"


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_a_compressed_file_that_is_cut_short(compress):
    whole = compress(i.as_bytes(i.export_rows() * 300))
    assert "cut short" in str(i.refusal_of(whole[:-9], named=False))


def test_unrelated_files_are_skipped_only_in_a_folder():
    unrelated = {
        "README.md": "A `BenchmarkRun` has {braces} and apiVersion: kernelindex.dev/v1: so.",
        "config.json": {"name": "x", "inputs": 3},
        "deploy.yaml": "apiVersion: v1\nkind: Pod\n",
        "kernel.cu": 'int main() {\n  puts("axes");\n}\n',
        "plot.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "all.zip": b"PK\x03\x04\x14\0",
        "broken.json": '{"name": ',
        "index.html": "<html><body>Hello</body></html>",
        "empty.txt": "",
    }
    notes = []
    assert len(i.runs_of(unrelated | {"a.txt": i.page()}, notes=notes, named=False)) == 1
    assert [note.partition(": skipped")[0] for note in notes] == list(unrelated)
    assert i.refusal_of(unrelated, named=False).code == "nothing-to-read"
    assert len(i.refusal_of(unrelated | {"a.txt": i.page()}).problems) == len(unrelated)


@pytest.mark.parametrize("name", INPUTS)
def test_a_recognisable_broken_file_in_a_folder_is_an_error(name):
    for damaged, content in INPUTS[name].items():
        data = i.as_bytes(content)
        files = INPUTS[name] | {damaged: data[: len(data) * 3 // 4 - 3], "good.json": m.project()}
        assert damaged in str(i.refusal_of(files, named=False))


@pytest.mark.parametrize("text", ["─│┌→≤", "日本", "😀", "Müller", "ß“ µs"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "cp1252"])
def test_a_rare_character_far_into_a_file(text, encoding):
    text = text.encode(encoding, "ignore").decode(encoding) or "€"
    project = m.project()
    project["spec"]["name"] = text
    content = (
        i.as_bytes([m.project()]).decode() + " " * 200_000 + "\n" + i.as_bytes(project).decode()
    )
    assert i.items_of(content.encode(encoding))[-1].manifest.spec["name"] == text


@pytest.mark.parametrize(
    "example",
    [
        '{"name": "gemm", "axes": {...}, "inputs": {}, "outputs": {}}',
        '{"definition": "gemm", "workload": {"axes": {}}, "evaluation": "…"}',
        i.as_bytes(i.definition(op_type="another")).decode(),
    ],
)
def test_markdown_with_example_json_does_not_stop_its_folder(example):
    files = i.kit() | {"kit/README.md": f"# How to\n\n```json\n{example}\n```\n"}
    notes = []
    assert i.items_of(files, notes=notes, named=False) == i.items_of(i.kit())
    assert [note.partition(": skipped")[0] for note in notes] == ["kit/README.md"]
    assert "README.md" in str(i.refusal_of(files))


def test_markdown_in_a_folder_is_still_read_and_checked():
    assert i.items_of({"run.md": i.page()}, named=False) == i.items_of(i.page())
    altered = {"run.md": i.page(headline="17.9µsmean"), "a.json": m.project()}
    assert i.refusal_of(altered, named=False).code == "inconsistent"
