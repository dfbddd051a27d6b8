"""Search as people type it, alike on both databases."""

import pytest
import sqlalchemy as sa

from ledger.projections import projector, tables, words
from ledger.queries import filters, runs
from tests.support import manifests
from tests.support.pages import serving_manifest

B200 = manifests.environment("NVIDIA B200", "sm_100")
MI300X = manifests.environment("AMD Instinct MI300X", "gfx942")


def add(world, operation, times, *, author=None, hidden=256, **options):
    op = manifests.operation(operation, hidden)
    bundle = manifests.bundle(times, op=op, name=f"{operation}-impl", **options)
    for entry in bundle["implementations"] if author else ():
        entry["manifest"]["metadata"]["authors"] = [{"name": author}]
    return world.operator.ingest(world.file(bundle))["runs"]


def found(world, q=None, **options):
    return [run["digest"] for run in world.operator.runs(q=q, **options)]


def test_words_fields_and_axes(any_world):
    world = any_world
    (joined,) = add(world, "rmsnorm", [5], hidden=4096, env=B200, author="Ada M. Byron")
    (split,) = add(world, "rms-norm", [6], hidden=40960, rows=256, author="adair")
    (gemm,) = add(world, "gemm", [7], hidden=256, env=MI300X, author="Zoë 李")
    every = {joined, split, gemm}
    for queries, expected in (
        (("RMSNorm", "RMS norm", "rms_norm", "the fastest rmsnorm kernel"), {joined, split}),
        (("rmsnorm 4096", "4,096", "hidden=4096", "HIDDEN = 4096", "sm_100", "SM100"), {joined}),
        (("rmsnorm kernels on B200?", "gpu:b200 dtype:bf16", 'gpu:"NVIDIA B200"'), {joined}),
        (("author:ada", 'author:"Ada M. Byron"', "byron", "blackwell", "by: byron"), {joined}),
        (("rows=256", "rms rows:256", "author:adair", "h100 triton"), {split}),
        (("gemm 256", "matmul", "mi300", "gpu:MI300", "gfx942", "ZOË", "李"), {gemm}),
        (("bf16", "bfloat16", "language:triton", "triton", "reported"), every),
        (("409", "gemm rows=256", "gpu:b20", "dtype:fp16", "author:gemm", "language:cuda"), set()),
        (
            ('"', "*", "q:q:q", "NOT", "'; --", "\\", "x" * 300, "@llama", ":gpu:", "NEAR(a b)"),
            set(),
        ),
    ):
        for q in queries:
            assert set(found(world, q)) == expected, q
    key = world.operator.run(gemm)["comparisonKey"]
    assert found(world, key) == found(world, f"{key[:23]}…") == found(world, gemm[7:19]) == [gemm]
    assert found(world, author="Ada M. Byron") == found(world, card="B200 SXM") == [joined]
    assert found(world, "rmsnorm", hardware="H100", status="passed") == [split]


def test_a_word_and_a_number_are_found_apart_or_joined(any_world):
    world = any_world
    (split,) = add(world, "entry-4321", [5], author="Team 77")
    (joined,) = add(world, "entry4321", [6], author="team77")
    for q in ("entry", "entr", "entry4321", "entry 4321", "entry43", "op:entry4321", "by:team77"):
        assert set(found(world, q)) == {split, joined}, q
    assert found(world, "4321") == [split]


def test_numbered_names_add_no_completions_to_their_word():
    tokens = {token for number in range(100) for token in words.name_tokens(f"entry {number}")}
    assert {token for token in tokens if token.startswith("entry")} == {"entry"}


def test_the_operation_filter_takes_a_whole_name_before_its_words(world):
    (plain,) = add(world, "gemm", [5])
    (longer,) = add(world, "whisper-gemm", [5])
    assert found(world, operation="GEMM") == [plain]
    assert found(world, operation="whisper") == found(world, operation="whisper gemm") == [longer]
    assert found(world, operation="triton") == []


def test_an_empty_result_names_the_word_that_failed(world, kledger):
    add(world, "gemm", [5, 6], env=B200)
    add(world, "softmax", [5])

    def failed(q, **options):
        words = world.operator.count(q=q, **options)["failedWords"]
        return [(one["word"], one["known"], one["without"], one["runsWithout"]) for one in words]

    assert failed("gemm on Zzz") == [("Zzz", False, "gemm", 2)]
    assert failed("gemm gpu:H100") == [("gpu:H100", True, "gemm", 2), ("gemm", True, "gpu:H100", 1)]
    assert failed("gemm") == failed("gemm", level="verified") == []
    assert "No run has “Zzz”. Without it, 2 match." in kledger("runs", "gemm", "Zzz").out


def test_results_are_grouped_sorted_and_counted(any_world, monkeypatch):
    world = any_world
    many = add(world, "fused-add-gemm", [70, 10, 60, 20, 50, 30, 40])
    few = add(world, "gemm", [90, 5])
    world.operator.retract(few[1], "Wrong.")
    plain, fused = world.operator.search("gemm")
    assert [run["digest"] for run in plain["runs"]] == few
    assert (fused["matches"], [run["rank"] for run in fused["runs"]]) == (7, [1, 2, 3, 4, 5])
    assert next(world.operator.search("gemm", sort="fastest")) == fused
    for sort in runs.SORTS:
        paged = world.operator._pages("/runs", limit=2, q="gemm", sort=sort)
        assert [run["digest"] for run in paged] == found(world, "gemm", sort=sort)
        groups = world.operator._pages("/search", limit=1, sort=sort)
        assert sorted(group["matches"] for group in groups) == [2, 7]
    assert found(world, "gemm") == [*many, *few][::-1]
    fastest = found(world, "gemm", sort="fastest")
    assert (fastest[0], fastest[-2:]) == (many[1], few)  # a retracted time comes last
    assert world.operator.count(q="gemm")["total"] == 9
    monkeypatch.setattr(runs, "MOST_COUNTED", 4)
    assert world.operator.count(q="gemm").items() >= {"total": 4, "totalIsExact": False}.items()
    assert filters.MOST_COUNTED > 7_857  # the whole export is counted exactly


def test_the_command_groups_by_cohort_and_counts(world, kledger):
    add(world, "gemm", [5, 6], rows=1, author="Ada Byron")
    add(world, "gemm-two", [7], rows=2)
    out = kledger("runs", "gemm", "--limit", "2").out
    assert "rows = 1" in out and "rows = 2" in out and "2 shown, of 3 runs." in out
    assert kledger("runs", "gemm", "author:Ada Byron", "--json").json["total"] == 2
    assert "GEMM h256" in kledger("operations", "gemm").out
    assert [one["axes"] for one in kledger("best", "gemm", "--json").json["items"]] == [{"rows": 1}]


def test_a_serving_run_is_found_by_its_model_whichever_comes_first(world):
    model = manifests.manifest("ModelRevision", "m", {"model": "Mixtral-8x7B"})
    serving = serving_manifest()
    serving["spec"]["modelDigest"] = manifests.digest_of(model)
    for document in (serving, model):
        assert world.operator.count(q="mixtral 8x7b")["servingRuns"] == 0
        world.operator.ingest(world.file(document))
    assert world.operator.count(q="mixtral 8x7b").items() >= {"total": 0, "servingRuns": 1}.items()
    world.assert_sound()


def test_an_erased_word_leaves_the_index_itself(any_world):
    world = any_world
    add(world, "gemm", [5])
    (run,) = add(world, "softmax", [5], author="zzsecretzz")
    assert _in_index(world, b"secretzz")
    world.operator.erase(world.operator.run(run)["implementation"]["digest"], "Private.")
    assert found(world, "zzsecretzz") == [] and found(world, "softmax") == [run]
    assert not _in_index(world, b"secretzz")
    world.assert_sound()


def _in_index(world, word):
    with world.ledger.database.engine.begin() as connection:
        if world.ledger.database.is_sqlite:
            query = f"SELECT block FROM {tables.SEARCH_INDEX}_data"
        else:
            connection.exec_driver_sql("CHECKPOINT")
            query = f"SELECT pg_read_binary_file(pg_relation_filepath('{tables.SEARCH_INDEX}'))"
        return any(word in block for block in connection.scalars(sa.text(query)))


@pytest.mark.parametrize(
    "damage",
    [
        "INSERT INTO {index} (rowid, tokens) VALUES (3, 'planted')",
        "INSERT INTO {index} ({index}) VALUES ('delete-all')",
        "UPDATE {index}_data SET block = zeroblob(length(block)) WHERE id > 10",
    ],
)
def test_check_finds_a_damaged_index_and_rebuild_mends_it(world, damage):
    (run,) = add(world, "gemm", [5])
    with world.ledger.database.engine.begin() as connection:
        connection.exec_driver_sql(damage.format(index=tables.SEARCH_INDEX))
    assert "full-text index" in str(world.problems())
    projector.rebuild(world.log)
    assert found(world, "gemm") == [run]
    world.assert_sound()
