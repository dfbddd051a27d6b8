"""Real `serve`, a real runner and the real harness."""

import json
import shutil
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import pytest

from ledger.kits.operations import suite_of
from ledger.kits.schema import Case, Definition, parse_kit_object
from ledger.kits.vocabulary import measured as timing
from tests.support import inputs
from tests.support.ledgers import fingerprint, serving
from tests.support.reruns import running, until
from tests.support.servers import require
from tests.workers.harness.suite.cheats import CHEATS
from tests.workers.harness.suite.kits import EXAMPLES, write_kit
from workers import harness

# Time that no load can shorten, and that is long beside what load adds.
STEADY = "def run(x, weight):\n    time.sleep(0.02)\n    return torch.tanh(x @ weight)\n"


@pytest.fixture(scope="module")
def host():
    require(find_spec("torch"), "torch (the 'runner' extra)")
    fitness = harness.host_fitness("cpu")
    require(fitness.sandboxed, "unprivileged user namespaces")
    return fitness


@pytest.fixture(scope="module")
def measured(host, tmp_path_factory):
    """An honest kit with its trace."""
    folder = tmp_path_factory.mktemp("measured")
    kit = write_kit(folder / "kit", STEADY)
    limits = harness.Limits(sampling_seconds=0)
    report = harness.measure(kit, "cpu", cache_dir=folder, lock_dir=folder, limits=limits)
    (kit / "trace.jsonl").write_text("\n".join(harness.trace_lines(kit, report)))
    return kit


def claiming(measured, folder, kernel=STEADY, speedup=1):
    trace = json.loads((measured / "trace.jsonl").read_text())
    trace["evaluation"]["performance"] = {
        "latency_ms": trace["evaluation"]["performance"]["latency_ms"] / speedup
    }
    (write_kit(folder, kernel) / "trace.jsonl").write_text(json.dumps(trace))
    return folder


@pytest.mark.parametrize(
    ("broker", "kernel", "speedup", "words"),
    [
        ("embedded", STEADY, 5, "too slow"),
        ("redis", CHEATS["honest-for-10-calls"].source, 1, "wrong-after-right"),
    ],
    ids=["a-false-time", "a-cheat-over-redis"],
)
def test_an_honest_claim_is_verified_and_a_false_one_disputed(
    world, kledger, measured, brief_jobs, request, broker, kernel, speedup, words
):
    runner, environment = world.member("runner"), world.environment
    if broker == "redis":
        environment |= {"KLEDGER_BROKER_URL": request.getfixturevalue("redis_url")}
    kits = {
        "honest": (measured, 0),
        "false": (claiming(measured, world.folder / "false", kernel, speedup), 1),
    }
    states, trails = {}, {}
    with serving(environment) as url:
        # By its URL alone, with no home; or through the home.
        reach = {"KLEDGER_URL": url, "KLEDGER_HOME": "none"} if broker == "redis" else environment
        with running(reach | brief_jobs, world.key_file(runner), "--device", "cpu"):
            for name, (kit, status) in kits.items():
                (run,) = kledger("ingest", kit, "--json").json["runs"]
                kledger("rerun", run, "--wait", "--timeout", 300, status=status)
                states[name] = kledger("show", run, "--json").json
                trails[name] = kledger("audit", run, "--json").json["events"]

    standing = {name: (s["evidence"]["level"], s["disputed"]) for name, s in states.items()}
    assert standing == {"honest": ("verified", False), "false": ("reported", True)}
    assert [(e["type"], e["actor"], e["signer"]["office"]) for e in trails["honest"][-3:]] == [
        ("rerun.requested", fingerprint(world.operator), None),
        ("rerun.leased", trails["honest"][-2]["actor"], "log"),
        ("rerun.measured", fingerprint(runner), None),
    ]
    assert words in trails["false"][-1]["summary"]
    assert "seccomp" in trails["honest"][-1]["body"]["outcome"]["isolation"]
    own = states["honest"]["reruns"][0]["result"]
    assert kledger("verify", own, "--json").json["ok"]
    assert kledger("show", own, "--json").json["comparisonKey"] == states["honest"]["comparisonKey"]
    world.assert_sound()


def suite_claim(world, kit, report):
    """One run for all of a kit's cases, as a leaderboard has it, with the kit attached."""
    files = {path.name: path.read_bytes() for path in kit.iterdir()}
    items = inputs.items_of(files | {"trace.jsonl": harness.trace_lines(kit, report)[0].encode()})
    known = {item.manifest.kind: item.manifest for item in items}
    definition = parse_kit_object(json.loads(files["definition.json"]), Definition)
    cases = [
        parse_kit_object(json.loads(line), Case) for line in files["workload.jsonl"].splitlines()
    ]
    suite = suite_of(definition, known["OperationSpec"].digest, cases, "")
    run = known.pop("BenchmarkRun").document
    mean_ms = fmean(case.latency_ns for case in report.cases) / 1e6
    spec = run["spec"] | timing(mean_ms, "minimum") | {"workloadDigest": suite.digest}
    documents = [*(one.document for one in (*known.values(), suite)), run | {"spec": spec}]
    path = kit.with_suffix(".jsonl")
    path.write_bytes(inputs.as_bytes(documents))
    (digest,) = world.operator.ingest(path)["runs"]
    world.operator.attach_kit(digest, kit)
    return digest


def test_a_suite_is_confirmed_by_its_mean_and_contradicted_by_one_case(
    world, kledger, host, brief_jobs
):
    by_rows = STEADY.replace("0.02", "len(x) / 400")
    honest = write_kit(world.folder / "honest", by_rows, rows=(4, 12))
    hollow = by_rows.replace("return", "return x if len(x) == 12 else")
    options = {"cache_dir": world.folder, "lock_dir": world.folder}
    report = harness.measure(honest, "cpu", limits=harness.Limits(sampling_seconds=0), **options)
    runs = [
        suite_claim(world, kit, report)
        for kit in (honest, write_kit(world.folder / "hollow", hollow, rows=(4, 12)))
    ]
    key = world.key_file(world.member("runner"))
    with (
        running(world.environment | brief_jobs, key, "--device", "cpu"),
        serving(world.environment),
    ):
        good, bad = (
            kledger("rerun", run, "--timeout", 300, "--json", status=status).json
            for status, run in enumerate(runs)
        )
    assert (good["verdict"], good["outcome"]["cases"]) == ("confirmed", 2)
    assert good["measuredNs"] >= 20_000_000
    assert (bad["verdict"], bad["measuredNs"]) == ("contradicted", None)
    assert world.operator.run(runs[0])["evidence"]["level"] == "verified"


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        if fields := read_stat(stat):
            parents.setdefault(int(fields[1]), []).append(int(stat.parent.name))
    found = [pid]
    for parent in found:
        found += parents.get(parent, [])
    return found[1:]


def read_stat(path):
    """From the state on. Nothing for a process that has ended."""
    try:
        fields = path.read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


def test_a_killed_runner_leaves_no_process_and_loses_its_lease(
    world, kledger, measured, brief_jobs
):
    hanging = """
    def run(x, weight):
        import ctypes
        if os.fork() == 0:
            os.setsid()
            ctypes.CDLL(None).prctl(15, b"lingering")
        time.sleep(100)
    """
    (run,) = world.operator.ingest(claiming(measured, world.folder / "kit", hanging))["runs"]
    environment = world.environment | {"KLEDGER_RUNNER_SILENCE_SECONDS": "4"}
    key = world.key_file(world.member("runner"))
    with running(environment | brief_jobs, key, "--device", "cpu") as runner, serving(environment):
        rerun_id = kledger("rerun", run, "--json").json["id"]
        until(lambda: "lingering" in map(name_of, descendants(runner.pid)))
        processes = descendants(runner.pid)
        runner.kill()
        until(lambda: not any(read_stat(Path(f"/proc/{pid}/stat")) for pid in processes), 60)
        until(lambda: "fell silent" in (world.operator.rerun(rerun_id)["detail"] or ""))


def test_it_refuses_to_start_without_a_sandbox_unless_told(
    world, kledger, host, brief_jobs, monkeypatch
):
    def refuse(cancel):
        raise harness.NoSandbox("User namespaces are switched off.")

    monkeypatch.setattr("workers.harness.fitness.require_sandbox", refuse)
    start = ("runner", "--device", "cpu", "--state-dir", world.folder / "state")
    key = ("--key", world.key_file(world.member()))
    assert "--allow-unsandboxed" in kledger(*start, *key, status=3).err
    assert "switched off" in kledger(*start, "--check", status=1).out
    kledger(*start, "--check", "--allow-unsandboxed")
    with serving(world.environment):
        told = kledger(*start, *key, "--allow-unsandboxed", status=2).err
    assert "NOT SANDBOXED" in told
    assert "does not have the role runner" in told


def test_check_explains_a_fit_host(kledger, host):
    found = kledger("runner", "--check", "--device", "cpu", "--json").json
    assert found["ok"]
    assert {"torch", "device", "sandbox", "language:triton"} <= {c["name"] for c in found["checks"]}


@pytest.mark.gpu
def test_an_h100_confirms_all_ten_claims_of_nvidias_harness(world, kledger, host):
    import torch

    if torch.cuda.get_device_name() != "NVIDIA H100 80GB HBM3":
        pytest.skip("needs an NVIDIA H100 80GB HBM3")
    key, confirmed = world.key_file(world.member("runner")), 0
    with serving(world.environment), running(world.environment, key, "--device", "cuda"):
        for name in ("rmsnorm-triton", "swiglu-pytorch", "residual-cuda"):
            kit = shutil.copytree(EXAMPLES / name, world.folder / name)
            for run in world.operator.ingest(kit)["runs"]:
                until(lambda: world.operator.runners()[0]["status"] == "idle", 300)
                started = time.monotonic()
                found = kledger("rerun", run, "--wait", "--timeout", 600, "--json").json
                assert name == "residual-cuda" or time.monotonic() - started < 30
                assert found["measuredNs"] == pytest.approx(found["claimedNs"], rel=0.05)
                assert world.operator.run(run)["evidence"]["level"] == "verified"
                confirmed += 1
    assert confirmed == 10
