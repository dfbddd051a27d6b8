import json
import tempfile

import pytest

from tests.workers.harness.suite.kits import EXAMPLES


@pytest.fixture(autouse=True)
def own_lock(sandbox, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_measured_kit_can_be_ingested(kledger, kit):
    folder = kit()
    measured = kledger("measure", folder, "--device=cpu", "-o", folder / "trace.jsonl", "--json")
    (case,) = measured.json["cases"]
    assert (case["status"], case["reason"]) == ("passed", None)
    kledger("init")
    (run,) = kledger("ingest", folder, "--json").json["runs"]
    assert kledger("show", run, "--json").json["primary"]["value"] == case["latencyNs"]


def test_a_failing_kernel_exits_with_1_and_says_why(kledger, kit):
    folder = kit("def run(x, weight):\n    print('hello')\n    return x")
    text = kledger("measure", folder, "--device=cpu", "--log", status=1)
    assert "incorrect_numerical" in text.out and "wrong-output: At once" in text.out
    assert "hello" in text.err
    options = ("--device=cpu", "-o", folder / "trace.jsonl", "--json")
    (case,) = kledger("measure", folder, *options, status=1).json["cases"]
    assert (case["latencyNs"], case["reasonCode"]) == (None, "wrong-output")
    assert json.loads((folder / "trace.jsonl").read_text())["evaluation"]["log"] == case["reason"]


def test_what_cannot_be_measured_leaves_the_old_trace(kledger, kit, tmp_path, lose_sandbox):
    trace = tmp_path / "trace.jsonl"
    trace.write_text("old")

    def code(folder, status):
        options = ("--device=cpu", "-o", trace, "--json")
        return kledger("measure", folder, *options, status=status).json["error"]["code"]

    assert code(tmp_path / "absent", 2) == "malformed-kit"
    assert code(EXAMPLES / "rmsnorm-triton", 3) == "missing-language"
    lose_sandbox()
    assert code(kit(), 3) == "no-sandbox"
    assert trace.read_text() == "old"
