import math

import pytest

from workers.harness.layout import TensorSpec
from workers.harness.report import Tolerance

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("name", "dtype", "holds"),
    [
        ("x", "float32", lambda t: 0.9 < t.std() < 1.1),
        ("q_proj", "bfloat16", lambda t: 0.11 < t.std() < 0.14),
        ("weight2", "float16", lambda t: 0.11 < t.std() < 0.14),
        ("post_layernorm_weight", "float32", lambda t: 0.75 <= t.min() < t.max() <= 1),
        ("norm1_bias", "float32", lambda t: 0 < t.abs().max() <= 0.1),
        ("causal_mask", "float16", lambda t: not t.tril().any() and t[0, 1] == -65504),
        ("text_mask", "float32", lambda t: t.unique().tolist() == [0, 1]),
        ("cos_cached", "float32", lambda t: t.abs().max() <= 1 and t.mean() > 0.5),
        ("rope_sin", "float32", lambda t: t.abs().max() <= 1 and t.mean() < 0.1),
        ("running_var", "float32", lambda t: t.min() >= 0.1),
        ("A_log", "float32", lambda t: -5 <= t.min() < t.max() <= -1),
        ("A_cumsum", "float32", lambda t: (t.diff() <= 0).all()),
        ("routing_weights", "float32", lambda t: (t.sum(-1) - 1).abs().max() < 1e-5),
        ("x", "float8_e4m3fn", lambda t: t.abs().max() == 2),
        ("x", "int8", lambda t: (t.min(), t.max()) == (-128, 127)),
        ("x", "int32", lambda t: 1000 < t.abs().max() <= 1024),
    ],
)
def test_an_input_gets_values_of_its_kind(torch, name, dtype, holds):
    from workers.harness.judge.values import fill

    out = torch.empty(64, 64, dtype=getattr(torch, dtype))
    fill(out, TensorSpec(name, dtype, (64, 64)), "", torch.Generator().manual_seed(1))
    assert holds(out.float())


@pytest.mark.parametrize(
    ("got", "want", "tolerance", "within"),
    [
        ([101.0], [100.0], {}, True),
        ([101.1], [100.0], {}, False),
        ([0.0] * 99 + [5.0], [0.0] * 100, {}, True),
        ([0.0] * 98 + [5.0] * 2, [0.0] * 100, {}, False),
        ([0.0] * 99 + [5.0], [0.0] * 100, {"max_error_cap": 4}, False),
        ([0.0] * 999 + [NAN], [0.0] * 1000, {}, False),
        ([NAN], [NAN], {}, False),
        ([INF], [INF], {"allow_negative_inf": True}, False),
        ([-INF], [-INF], {}, False),
        ([-INF], [-INF], {"allow_negative_inf": True}, True),
        ([0.0], [-INF], {"allow_negative_inf": True}, False),
        ([3e38], [-3e38], {}, False),
        ([0.0] * 200_000 + [1.0], [0.0] * 200_001, {"required_matched_ratio": 1}, False),
    ],
    ids=range(13),
)
def test_the_tolerance_rule(torch, got, want, tolerance, within):
    from workers.harness.judge.compare import difference

    found = difference(torch.tensor(got), torch.tensor(want), Tolerance(**tolerance))
    assert found.within(Tolerance(**tolerance)) is within
    assert all(map(math.isfinite, (found.max_absolute, found.max_relative, found.relative_rms)))
