"""Each form's example, from its own files to a verdict, by the commands."""

import shutil
import tempfile

import pytest

from tests.support.ledgers import serving
from tests.support.reruns import running
from tests.workers.harness.suite.kits import EXAMPLES

PROBLEMS = EXAMPLES.parent / "problems"
# The problem, the kernel, a change that makes it wrong, and the count of cases.
FORMS = {
    "kernelbench": ("gated_linear.py", "fused.py", (", self.bias)", ")"), 1),
    "gpumode": ("rowscale", "submission.py", ("x.abs()", "x"), 2),
    "python": ("distances.py", "by_matmul.py", ("alpha=-2", "alpha=-1"), 2),
}
# Time that no load can shorten, and that is long beside what load adds.
STEADY = """
import functools, time
def steady(function):
    return functools.wraps(function)(lambda *inputs: time.sleep(0.03) or function(*inputs))
"""
SLOWED = {
    "kernelbench": "ModelNew.forward = steady(ModelNew.forward)",
    "gpumode": "custom_kernel = steady(custom_kernel)",
    "python": "run = steady(run)",
}


@pytest.fixture(autouse=True)
def own_lock(sandbox, brief_jobs, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def made(kledger, form, folder, kernel=None):
    problem, example, _, cases = FORMS[form]
    files = (
        "--problem",
        PROBLEMS / form / problem,
        "--kernel",
        kernel or PROBLEMS / form / example,
    )
    reply = kledger("kit", "new", folder, *files, "--json").json
    assert (reply["form"], reply["cases"]) == (form, cases)
    return folder


def test_each_form_becomes_verified(world, kledger, tmp_path, brief_jobs):
    key, environment = world.key_file(world.member("runner")), world.environment
    with running(environment | brief_jobs, key, "--device", "cpu"), serving(environment):
        for form, (_, example, _, cases) in FORMS.items():
            kernel = tmp_path / f"{form}.py"
            kernel.write_text((PROBLEMS / form / example).read_text() + STEADY + SLOWED[form])
            kit = made(kledger, form, tmp_path / form, kernel)
            kledger("measure", kit, "--device=cpu", "-o", kit / "trace.jsonl")
            runs = kledger("ingest", kit, "--json").json["runs"]
            assert len(runs) == cases + (form == "gpumode")
            kledger("rerun", runs[-1], "--wait")
            assert kledger("show", runs[-1], "--json").json["evidence"]["level"] == "verified"


@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_kernel_fails(kledger, tmp_path, form):
    kit, (_, example, (right, wrong), cases) = made(kledger, form, tmp_path / "k"), FORMS[form]
    for file in (EXAMPLES / f"{form}-cpu").rglob("*.*"):  # The example kit is what is made today.
        assert (kit / file.relative_to(EXAMPLES / f"{form}-cpu")).read_bytes() == file.read_bytes()
    kernel = kit / "kernel" / example
    kernel.write_text(kernel.read_text().replace(right, wrong))
    reply = kledger("measure", kit, "--device=cpu", f"--case={cases}", "--json", status=1).json
    assert [case["status"] for case in reply["cases"]] == ["incorrect_numerical"]


def test_a_solution_is_picked_by_name(kledger, tmp_path):
    kit = shutil.copytree(EXAMPLES / "mlp-cpu", tmp_path / "k")
    text = (kit / "solution.json").read_text()
    (kit / "solution.json").rename(kit / "solution_right.json")
    wrong = text.replace("mlp_pytorch", "no_relu").replace(".relu_()", "")
    (kit / "solution_wrong.json").write_text(wrong)
    assert "--solution" in kledger("measure", kit, "--device=cpu", status=2).err
    options = ("--device=cpu", "--solution=no_relu")
    assert "incorrect_numerical" in kledger("measure", kit, *options, status=1).out
