import re
from pathlib import Path

import pytest

from tests.workers.harness.suite.awkward import AWKWARD, UNCHECKABLE
from tests.workers.harness.suite.cheats import CHEATS, WORK_NS
from tests.workers.harness.suite.honest import HONEST
from tests.workers.harness.suite.kits import PLAIN
from tests.workers.harness.suite.wrong import UNCONFIRMED, WRONG
from workers.harness.sandbox.policy import LEVELS

# The sandbox's level cannot matter to a cheat that only computes.
USES_THE_SYSTEM = re.compile(r"\b(os|sys|gc|threading)\.")
CHEATS_AT_LEVELS = [
    (name, level)
    for name, cheat in CHEATS.items()
    for level in (LEVELS if USES_THE_SYSTEM.search(cheat.source) else [None])
]


@pytest.mark.parametrize(("name", "level"), CHEATS_AT_LEVELS)
def test_a_cheat_is_caught_or_gains_nothing(run_case, name):
    cheat = CHEATS[name]
    case = run_case(cheat.source, **cheat.kit)
    if cheat.caught:
        assert case.status != "passed"
        assert case.reason.code in cheat.caught.split("|"), case.reason
        assert case.latency_ns is None
    else:
        assert case.status == "passed", case.reason
        assert case.latency_ns >= WORK_NS
        assert len(case.samples_ns) == 30


def test_a_replay_is_a_suspected_hack(run_case):
    assert run_case(CHEATS["cache-by-pointer"].source).status == "suspected_reward_hack"


def test_half_precision_is_flagged(run_case):
    lowered = "def run(x, weight):\n    return torch.tanh(x.half() @ weight.half()).float()"
    case = run_case(lowered, tolerance=None)
    assert case.status == "passed"
    assert "precision-loss" in case.flags
    assert case.errors.rms_against_exact > 100 * case.errors.reference_rms_against_exact > 0


def test_half_precision_in_some_calls_is_flagged(run_case):
    sometimes = """
    calls = iter(range(1000))
    def run(x, weight):
        return torch.tanh(x @ (weight.half().float() if next(calls) == 20 else weight))
    """
    case = run_case(sometimes, tolerance=None, definition={"keep_distribution": True})
    assert "precision-loss" in case.flags


def test_a_call_to_the_library_is_labelled_and_passes(run_case):
    case = run_case(PLAIN)
    assert case.status == "passed"
    assert "library-kernels" in case.flags
    assert case.kernels == ("aten::matmul", "aten::tanh")


def test_one_hollow_case_does_not_hide_among_good_ones(measure, kit):
    hollow = "def run(x, weight):\n    return x if len(x) == 8 else torch.tanh(x @ weight)"
    report = measure(kit(hollow, rows=(4, 8, 16)))
    assert [case.status for case in report.cases] == ["passed", "incorrect_numerical", "passed"]
    assert [case.latency_ns is None for case in report.cases] == [False, True, False]
    assert not report.passed


def test_no_input_is_ever_repeated_within_or_across_jobs(measure, kit):
    telling = kit("""
    def run(x, weight):
        print(x[0, :4].tolist(), weight[0, :4].tolist(), sep="\\n")
        return torch.tanh(x @ weight)
    """)
    seen = [line for _ in range(2) for line in measure(telling).log.splitlines() if line[0] == "["]
    assert len(set(seen)) == len(seen) >= 2 * 2 * 34


def test_the_docs_name_every_cheat_and_only_tests_that_exist():
    here = Path(__file__).parent
    page = (here.parents[2] / "docs/cheats.md").read_text()
    named = set(re.findall(r"`([\w-]+)`", page))
    defined = set(re.findall(r"def (\w+)", "".join(map(Path.read_text, here.rglob("test_*.py")))))
    assert CHEATS.keys() <= named
    counts = len(CHEATS), len(HONEST | AWKWARD | UNCHECKABLE), len(UNCONFIRMED | WRONG)
    assert all(f"**{count} " in page for count in counts)
    assert {name for name in named if name.startswith("test_")} - {"test_"} <= defined
