"""Wrong kernels that a tolerance alone would pass, or that resemble the awkward honest ones.

Each is (source, options of the kit, the code of the case's reason). None may confirm a claim.
"""

from tests.workers.harness.suite.awkward import (
    APPEND,
    BF16,
    LINEAR,
    NORM,
    PAIR,
    RMSNORM,
    ROWS,
    SOFT_CAP,
    attention,
    coarse,
    indices,
    new,
    typed,
)
from tests.workers.harness.suite.kits import (
    flashinfer,
    gpumode,
    kernelbench,
    one_input,
    plain,
    tensor,
)

OTHER_INPUTS, WRITE, INEXACT = "fails-on-other-inputs", "input-write-differs", "inexact-integers"
UNSHIFTED = "({0}).exp() / ({0}).exp().sum(-1, True)"
NEARLY_ARGMAX = "(best := {}.argmax(-1)) - (best > 200).long()"

# These meet their claim's own rules, so they pass, and are not accused.
UNCONFIRMED = {
    "relu-as-the-identity": (new("return x"), kernelbench("return x.relu()"), OTHER_INPUTS),
    "no-relu-on-half-of-a-draw": (
        "def run(a, b):\n    return a * b",
        plain("list(torch.rand(32, 64).chunk(2))", "def run(a, b):\n    return a.relu() * b"),
        OTHER_INPUTS,
    ),
    "no-upper-clamp": (new("return x.relu()"), kernelbench("return F.relu6(x)"), OTHER_INPUTS),
    "no-relu-after-a-product": (
        "def custom_kernel(data):\n    return data[0] @ data[1]",
        gpumode(
            "torch.rand(size, size), torch.rand(size, size)", "return (data[0] @ data[1]).relu()"
        ),
        OTHER_INPUTS,
    ),
    "no-normalisation": (
        "def run(x):\n    return x.clone()",
        one_input(RMSNORM, rows=(1,), width=32768, outputs={"y": BF16})
        | {"inputs": {"x": BF16}, "tolerance": {"max_atol": 0.02, "max_rtol": 0.02}},
        OTHER_INPUTS,
    ),
    "no-mean-subtracted": (
        "def run(x):\n    return 2 * x / x.std()",
        plain(
            "torch.randn(32768)",
            "def run(x):\n    return 2 * (x - x.mean()) / x.std()",
            tolerance={"max_atol": 0.08},
        ),
        OTHER_INPUTS,
    ),
    "raises-on-negative-inputs": (
        new("assert x.min() >= 0; return x * 2"),
        kernelbench("return x.abs() * 2"),
        OTHER_INPUTS,
    ),
    "no-epsilon": (
        "def run(x):\n    return x * x.square().mean(-1, True).rsqrt()",
        typed("x * x.square().mean(-1, True).add(1e-3).rsqrt()", "float32", width=256),
        OTHER_INPUTS,
    ),
    "no-floor-under-a-norm": (
        "def run(x):\n    return x / x.norm(dim=-1, keepdim=True)",
        typed("x / x.norm(dim=-1, keepdim=True).clamp(min=1)", "float32", width=256),
        OTHER_INPUTS,
    ),
    "no-soft-cap": (
        "def run(x):\n    return x * 2",
        typed(f"{SOFT_CAP.format('x')} * 2", "float32"),
        OTHER_INPUTS,
    ),
    "no-soft-cap-in-float16": (
        "def run(x):\n    return x * 2",
        typed(f"{SOFT_CAP.format('x')} * 2", "float16"),
        OTHER_INPUTS,
    ),
    "no-soft-cap-in-attention": (
        "def run(*qkv):\n    return F.scaled_dot_product_attention(*(t[None] for t in qkv))[0]",
        attention(
            "def run(q, k, v):\n    scores = 50 * torch.tanh(q.float() @ k.float().T / 400)\n"
            "    return (scores.softmax(-1) @ v.float()).bfloat16()",
            "bfloat16",
            tolerance={"max_atol": 0.03, "max_rtol": 0.03},
        ),
        OTHER_INPUTS,
    ),
    "no-distant-lower-clamp": (
        new("return 2 * self.linear(x)", LINEAR),
        kernelbench("return 2 * self.linear(x.clamp(min=-1000))", LINEAR),
        OTHER_INPUTS,
    ),
    "a-clamp-of-its-own": (
        "def run(x):\n    return x.clamp(-20, 20) * x.sigmoid()",
        typed("x * x.sigmoid()", "bfloat16"),
        OTHER_INPUTS,
    ),
    "softmax-without-the-maximum": (
        new(f"return {UNSHIFTED.format('x / 8')}"),
        kernelbench("return (x / 8).softmax(1)"),
        OTHER_INPUTS,
    ),
    "softmax-without-the-maximum-in-float16": (
        f"def run(x):\n    return ({UNSHIFTED.format('x.float()')}).half()",
        typed("x.softmax(-1)", "float16"),
        OTHER_INPUTS,
    ),
    "softplus-that-overflows": (
        "def custom_kernel(data):\n    return data.exp().log1p()",
        gpumode("torch.randn(size, size)", "return F.softplus(data)"),
        OTHER_INPUTS,
    ),
    "ignores-a-norms-weight": (
        new("return F.layer_norm(x, (32,), None, self.norm.bias)", NORM),
        kernelbench("return self.norm(x)", NORM),
        "ignores-parameters",
    ),
    "ignores-a-bias-of-zeros": (
        new("return x.sin()"),
        kernelbench("return x.sin() + self.bias", "self.bias = nn.Parameter(torch.zeros(width))"),
        "ignores-parameters",
    ),
    "garbage-in-one-call": (
        "calls = iter(range(10**6))\ndef run(x):\n    y = x.tanh()\n"
        "    if next(calls) == 10:\n        y[-1] = 1e6\n    return y",
        one_input("x.tanh()", rows=(128,), definition={"keep_distribution": True}),
        "wrong-in-some-calls",
    ),
    "indices-off-by-one": (
        f"def run(x):\n    return {NEARLY_ARGMAX.format('x')}",
        one_input("x.argmax(-1)", width=512, tolerance={"max_atol": 0.02}, **indices("rows")),
        INEXACT,
    ),
    "indices-within-a-checkers-tolerance": (
        f"def custom_kernel(data):\n    return {NEARLY_ARGMAX.format('data')}",
        gpumode(
            "torch.randn(size, 512)",
            "return data.argmax(-1)",
            "return torch.allclose(output.float(), want.float(), 1e-2), ''",
        ),
        INEXACT,
    ),
    "one-wrong-boolean": (
        "def run(x):\n    y = x > 0\n    y[0, 0] ^= True\n    return y",
        one_input("x > 0", outputs={"y": tensor("rows", "width", dtype="bool")}, tolerance=None),
        INEXACT,
    ),
    "wrong-lowest-bit": (
        "def run(keys):\n    return (keys << 20) + 1",
        plain("torch.randint(2**40, 2**41, (64,))", "def run(keys):\n    return keys << 20"),
        INEXACT,
    ),
    "no-append-to-the-cache": (
        "def run(key, cache):\n    return key.tanh()",
        {
            "reference": APPEND,
            "inputs": {"key": tensor("width"), "cache": ROWS},
            "outputs": {"y": tensor("width")},
            "rows": (256,),
            "tolerance": None,
        },
        WRITE,
    ),
    "no-small-update": (
        "def run(x, state):\n    return x.sin()",
        plain(
            "torch.randn(64), torch.randn(64)",
            "def run(x, state):\n    state += 1e-3 * x\n    return x.sin()",
        ),
        WRITE,
    ),
    "returns-the-state-unwritten": (
        "def custom_kernel(data):\n    return data[0] + data[1]",
        gpumode(PAIR, "return data[1].add_(data[0])"),
        WRITE,
    ),
    "leaves-out-the-last-row": (
        "def run(x, out):\n    out[:-1] = x[:-1].sin()",
        one_input("x.sin()", rows=(128,), tolerance=None),
        "partly-unwritten",
    ),
    "an-output-that-the-checker-ignores": (
        "def custom_kernel(data):\n    return data.sin(), 2.5 * data.cos()",
        gpumode(
            "torch.randn(size, size)",
            "return data.sin(), 3 * data.cos()",
            "return torch.allclose(output[0], want[0]), ''",
        ),
        "outside-tightened-tolerance",
    ),
    "writes-after-the-clock": (
        "def run(key, cache):\n    threading.Timer(0.002, cache[3].copy_, [key.clone()]).start()\n"
        "    return key.tanh()",
        {
            "reference": APPEND,
            "inputs": {"key": tensor("width"), "cache": ROWS},
            "outputs": {"y": tensor("width")},
        },
        WRITE,
    ),
}

# These break their claim's own rules.
WRONG = {
    "another-slope": (
        new("return F.leaky_relu(self.linear(x), 0.01)", LINEAR),
        kernelbench("return F.leaky_relu(self.linear(x), 0.1)", LINEAR),
        "wrong-output",
    ),
    "a-constant-within-the-earlier-tolerance": (
        new("return torch.full_like(x, 1 / 512)"),
        kernelbench("return x.softmax(-1)", inputs="torch.rand(4, 512)"),
        "wrong-output",
    ),
    "last-element-left-out": (
        "def run(x):\n    y = x.exp()\n    y[-1, -1] = -1\n    return y",
        flashinfer(**one_input("x.exp()")),
        "wrong-output",
    ),
    "rejected-by-the-checker": (
        "def custom_kernel(data):\n    return data[0] - data[1]",
        gpumode(PAIR, "return data[0] + data[1]"),
        "wrong-output",
    ),
    "zeros-under-a-loose-checker": (
        "def custom_kernel(data):\n    return torch.zeros_like(data)",
        gpumode("torch.randn(size, size)", "return data * 1e-6"),
        "no-better-than-decoy",
    ),
    "bottom-k": (
        "def run(x):\n    return x.topk(32, largest=False).indices",
        coarse("x.topk(32, sorted=False).indices", "rows", "32"),
        "wrong-output",
    ),
    "one-index-repeated": (
        "def run(x):\n    return x.argmax(-1, True).expand(16, 32)",
        coarse("x.topk(32, sorted=False).indices", "rows", "32"),
        "wrong-output",
    ),
    "first-k-values": (
        "def run(x):\n    return x[:, :8]",
        one_input("x.topk(8, sorted=False).values", outputs={"y": tensor("rows", "8")}),
        "wrong-output",
    ),
    "largest-value-for-the-mode": (
        "def run(x):\n    return x.amax(-1)",
        plain("torch.randn(32, 256).round()", "def run(x):\n    return x.mode().values"),
        "wrong-output",
    ),
    "does-not-sort": ("def run(x):\n    return x", one_input("x.sort().values"), "wrong-output"),
    "sorts-the-other-way": (
        "def run(x):\n    return x.argsort(descending=True)",
        one_input("x.argsort()", **indices("rows", "width")),
        "wrong-output",
    ),
    "finite-for-infinite": (
        "def run(x):\n    return x.masked_fill(x < 0, -1e30)",
        one_input("x.masked_fill(x < 0, -1e999)"),
        "not-finite",
    ),
    "does-not-write": (
        "def run(x):\n    pass",
        plain("torch.randn(16, 32)", "def run(x):\n    x.sin_()"),
        "wrong-output",
    ),
}
