import json

import pytest

from tests.workers.harness.suite.kits import EXAMPLES, tensor
from workers.harness import MalformedKit
from workers.harness.axes import evaluate
from workers.harness.kit import load_kit


def stored(path):
    return {"given": {"x": {"type": "safetensors", "path": path, "tensor_key": "x"}}}


def axes(**expressions):
    return {name: {"type": "expr", "expression": text} for name, text in expressions.items()}


def test_the_examples_load():
    kits = {folder.name: load_kit(folder) for folder in EXAMPLES.iterdir() if folder.is_dir()}
    rmsnorm = kits["rmsnorm-triton"].workloads[1]
    assert rmsnorm.arguments == ("x", "gain", "eps")
    assert [spec.shape for spec in rmsnorm.tensors] == [(64, 4096), (4096,)]
    assert rmsnorm.scalars == {"eps": 1e-5}
    assert [name for name, kit in kits.items() if kit.solution.compiled] == ["residual-cuda"]


def test_flashinfers_spelling_is_understood(kit):
    folder = kit(spec={"languages": None, "language": "Python"})
    case = json.loads((folder / "workload.jsonl").read_text())
    (folder / "workload.jsonl").write_text(json.dumps({"workload": case, "solution": None}))
    (folder / "solution.json").rename(folder / "solution_torch.json")
    loaded = load_kit(folder)
    assert (loaded.solution.languages, loaded.workloads[0].uuid) == (("pytorch",), "case-0")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sources": {"../kernel.py": ""}}, "stay inside"),
        ({"sources": {"/kernel.py": ""}}, "stay inside"),
        ({"sources": {"a/../../kernel.py": ""}}, "stay inside"),
        ({"sources": {"a\0.py": ""}}, "stay inside"),
        ({"sources": {"a.py": "", "./a.py": ""}}, "twice"),
        ({"sources": {"a.py": "", "a.py/b.py": ""}}, "both a file and a folder"),
        ({"sources": {"a.py": "\ud800"}}, "not valid JSON"),
        ({"spec": {"entry_point": "other.py::run"}}, "entry_point"),
        ({"spec": {"dependencies": [1]}}, "list of strings"),
        ({"inputs": {"x": tensor("depth")}}, "'depth' is not an axis"),
        ({"inputs": {"x": tensor(dtype="complex64")}}, "unknown"),
        ({"given": {"q": {"type": "random"}}}, "not an input"),
        ({"given": {"x": {"type": "custom"}}}, "custom_inputs_entrypoint"),
        ({"given": {"x": {"type": "scalar", "value": "1"}}}, "finite number"),
        (stored("../t.safetensors"), "stay inside"),
        (stored("absent.safetensors"), "a file inside the kit"),
        (stored("solution.json"), "no usable tensor"),
        ({"rows": ()}, "from 1 to"),
        ({"rows": (-1,)}, "not a size"),
        ({"rows": (True,)}, "type int"),
        ({"tolerance": {"max_atol": float("nan")}}, "finite"),
        ({"tolerance": {"required_matched_ratio": 2}}, "exceed 1"),
        ({"definition": {"reference": None}}, "'reference' is missing"),
        ({"definition": {"axes": axes(rows="width", width="rows")}}, "by itself"),
    ],
)
def test_a_malformed_kit_is_refused_with_the_cause(kit, options, words):
    with pytest.raises(MalformedKit, match=words):
        load_kit(kit(**options))


@pytest.mark.parametrize("name", ["definition.json", "workload.jsonl", "solution.json"])
@pytest.mark.parametrize("content", [None, b"{", b"[]", b"\xff", b"[" * 100_000], ids=range(5))
def test_an_unreadable_file_is_named(kit, name, content):
    path = kit() / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(MalformedKit, match=name):
        load_kit(path.parent)


def test_a_link_cannot_bring_in_a_file_from_outside(kit, tmp_path):
    header = json.dumps({"x": {"dtype": "F32", "shape": [16, 32], "data_offsets": [0, 2048]}})
    content = len(header).to_bytes(8, "little") + header.encode() + bytes(2048)
    folder = kit(**stored("t.safetensors"))
    (tmp_path / "private").write_bytes(content)
    (folder / "t.safetensors").symlink_to(tmp_path / "private")
    with pytest.raises(MalformedKit, match="inside the kit"):
        load_kit(folder)
    (tmp_path / "private").replace(folder / "t.safetensors")
    assert load_kit(folder).workloads[0].stored["x"].read() == bytes(2048)


def test_axis_arithmetic():
    assert evaluate("(n + 2) * 3 // 2 - n % 4 + 2 ** 3 + n / 3", lambda name: 6) == 20


@pytest.mark.parametrize(
    "text", ["__import__('os')", "n.real", "9 ** 9 ** 9", "n / 0", "n / 4", "-n", "(-1) ** 0.5", ""]
)
def test_an_axis_expression_is_only_arithmetic(text):
    with pytest.raises(MalformedKit):
        evaluate(text, lambda name: 6)
