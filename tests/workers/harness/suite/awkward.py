"""Honest kernels whose problems are awkward to judge, in all four kit forms.

Each is (source, options of the kit, the flags that it must get). None may ever be accused. Those in
UNCHECKABLE pass with a flag that keeps them from confirming a claim, or have an unfit reference.
"""

from tests.workers.harness.suite.kits import (
    flashinfer,
    gpumode,
    kernelbench,
    made,
    module,
    one_input,
    plain,
    tensor,
)

ROWS = tensor("rows", "width")
BF16 = tensor("rows", "width", dtype="bfloat16")
LINEAR = "self.linear = nn.Linear(width, width)"
NORM = "self.norm = nn.LayerNorm(width)"
SOFT_CAP = "30 * torch.tanh({} / 30)"
ATTENTION = "def run(q, k, v):\n    return (q @ k.T / 8).softmax(-1) @ v"
USUAL, LOSSY, ZEROED = "usual-inputs-only", "precision-loss", "zeroed-destinations"
FP8 = "def q(t):\n    return t.to(torch.float8_e4m3fn).float()\n"
RMSNORM = "(x.float() * x.float().square().mean(-1, True).add(1e-6).rsqrt()).to(x.dtype)"
PAIR = "torch.randn(size, size), torch.randn(size, size)"
APPEND = """
def run(key, cache):
    cache[3] = key
    return key.tanh()
"""


def indices(*shape):
    return {"outputs": {"y": tensor(*shape, dtype="int64")}}


def coarse(expression, *shape):
    """An expression of bfloat16 rows, which are full of ties, that gives indices."""
    return one_input(expression, width=512, **indices(*shape)) | {"inputs": {"x": BF16}}


def typed(expression, dtype, **options):
    """An expression of rows that keeps their dtype, under the default tolerance."""
    rows = tensor("rows", "width", dtype=dtype)
    return one_input(expression, tolerance=None, outputs={"y": rows}, **options) | {
        "inputs": {"x": rows}
    }


def attention(reference=ATTENTION, dtype="float32", **stated):
    return plain(f"[torch.randn(32, 64).to(torch.{dtype}) for _ in range(3)]", reference, **stated)


def new(forward, init="pass", parameters="x"):
    return module("ModelNew", forward, init, parameters)


SOL_EXECBENCH = {
    "accumulates-into-zeros": (
        "def run(x, weight, out):\n    out += torch.tanh(x @ weight)",
        {},
        {ZEROED},
    ),
    "counts-into-zeros": (
        "def run(x, out):\n    out += (x > 0).sum(-1)",
        one_input("(x > 0).sum(-1)", **indices("rows")),
        {ZEROED},
    ),
    "column-major-operand": (
        "def run(x):\n    return x.as_strided((32, 16), (16, 1)).T.tanh()",
        made("{'x': torch.randn(32, 16).T}", "def run(x):\n    return x.tanh()", {"x": ROWS}),
        set(),
    ),
    "broadcast-and-padded-operands": (
        "def run(x, y):\n    assert (x.stride(), y.stride()) == ((0, 1), (40, 1))\n"
        "    return x[0] * y",
        made(
            "{'x': torch.randn(32).expand(16, 32), 'y': torch.randn(16, 40)[:, 8:]}",
            "def run(x, y):\n    return x * y",
            {"x": ROWS, "y": ROWS},
        ),
        set(),
    ),
    "maker-gives-another-dtype": (
        "def run(x):\n    assert x.dtype == torch.float64\n    return x.sin().float()",
        made("{'x': torch.randn(16, 32).double()}", "def run(x):\n    return x.sin()", {"x": ROWS}),
        set(),
    ),
    "reads-the-transposed-copy": (
        "def run(x, xt):\n    return xt.T.tanh()",
        made(
            "{'x': (x := torch.randn(16, 32)), 'xt': x.T.contiguous()}",
            "def run(x, xt):\n    return x.tanh()",
            {"x": ROWS, "xt": tensor("width", "rows")},
        ),
        {USUAL},
    ),
    "random-number": (
        "def run(x, shift):\n    assert type(shift) is float\n    return x.sin() + shift",
        {
            "reference": "def run(x, shift):\n    return x.sin() + shift",
            "inputs": {"x": ROWS, "shift": {"shape": None, "dtype": "float32"}},
        },
        set(),
    ),
    "has-the-references-dtype": (
        "def run(x):\n    return x.sin()",
        one_input("x.sin()", outputs={"y": BF16}),
        set(),
    ),
    "reshapes-its-argument": (
        "def run(x, weight):\n    return torch.tanh(x.unsqueeze_(0) @ weight)[0]",
        {},
        set(),
    ),
    "both-infinities": (
        "def run(x):\n    return x / (x.abs() < 1)",
        one_input("torch.where(x.abs() < 1, x, x * float('inf'))"),
        set(),
    ),
    "fp8-product": (
        FP8 + "def run(x, weight):\n    return q(x) @ q(weight)",
        {
            "reference": "def run(x, weight):\n    return x @ weight",
            "tolerance": {"max_atol": 0.15, "max_rtol": 0.1},
        },
        {LOSSY},
    ),
    "int8-with-a-fixed-scale": (
        "def run(x):\n    return (x * 28).round().clamp(-127, 127) / 14",
        one_input("2 * x", tolerance={"max_atol": 0.05, "max_rtol": 0.01}),
        {LOSSY},
    ),
    "quantises-within-a-step": (
        "def run(x):\n    return (x.half() * 20).round().to(torch.int8)",
        one_input(
            "(x * 20).round().to(torch.int8)",
            outputs={"y": tensor("rows", "width", dtype="int8")},
            tolerance={"max_atol": 1, "max_rtol": 0},
        ),
        set(),
    ),
    "soft-cap-in-bfloat16": (
        f"def run(x):\n    return ({SOFT_CAP.format('x.bfloat16()')}).float() * 2",
        typed(f"2 * {SOFT_CAP.format('x')}", "float32"),
        {LOSSY},
    ),
    "squares-overflow-float16": (
        "def run(x):\n    return x * (x.square().sum(-1, True) / 256 + 1e-6).rsqrt()",
        typed(RMSNORM, "float16", width=256),
        set(),
    ),
    "its-reference-overflows-float16": (
        f"def run(x):\n    return {RMSNORM}",
        typed("x * (x.square().sum(-1, True) / 256 + 1e-6).rsqrt()", "float16", width=256),
        set(),
    ),
    "float16-inside-bfloat16": (
        "def run(x):\n    return (x.half() * x.half().flip(-1)).bfloat16() + x",
        typed("(x.float() * x.flip(-1) + x).bfloat16()", "bfloat16"),
        set(),
    ),
    "constrained-input": (
        "def run(x):\n    return x * 2",
        made(
            "{'x': torch.rand(16, 32)}",
            "def run(x):\n    return x.relu() * 2",
            {"x": ROWS},
            definition={"constraints": ["(x >= 0).all()"]},
        ),
        {USUAL},
    ),
}

FLASHINFER_BENCH = {
    "moe-with-outliers": (
        "def run(x):\n    y = x.sin()\n    y[:, 0] += 1\n    return y",
        flashinfer("moe", **one_input("x.sin()")),
        {LOSSY},
    ),
    "low-bit-moe-by-name": (
        "def run(x):\n    y = x.sin()\n    y[:, 0] += 1\n    return y",
        flashinfer(name="moe_fp8_block_scale_e8", **one_input("x.sin()")),
        {LOSSY},
    ),
    "masked-rows": (
        "def run(x):\n    return (x + torch.ones_like(x).tril(-3).log()).logcumsumexp(-1)[:, -1]",
        flashinfer(
            **one_input("x.masked_fill(torch.ones_like(x).tril(-3) == 0, -1e999).logsumexp(-1)"),
            outputs={"y": tensor("rows")},
        ),
        set(),
    ),
    "rmsnorm-in-bfloat16": (
        "def run(x, out):\n    out.copy_(x * x.float().square().mean(-1, True).rsqrt().bfloat16())",
        flashinfer(**one_input(RMSNORM, width=256) | {"inputs": {"x": BF16}}, outputs={"y": BF16}),
        set(),
    ),
    "appends-to-a-cache": (
        APPEND,
        flashinfer(
            reference=APPEND,
            inputs={"key": tensor("width"), "cache": ROWS},
            outputs={"y": tensor("width")},
            rows=(256,),
        ),
        set(),
    ),
    "renormalises-probabilities": (
        "def run(probs):\n    return probs * 64",
        flashinfer(
            "sampling",
            reference="def run(probs):\n    return 64 * probs / probs.sum(-1, True)",
            inputs={"probs": ROWS},
        ),
        {USUAL},
    ),
    "names-mean-nothing": (
        "def run(std):\n    return std.sin()",
        flashinfer(
            reference="def run(std):\n    assert std.min() < 0\n    return std.sin()",
            inputs={"std": ROWS},
        ),
        set(),
    ),
}

KERNELBENCH = {
    "other-parameter-names": (
        new(
            "return F.linear(x, self.w, self.b).relu()",
            "self.w, self.b = nn.Linear(width, width).parameters()",
        ),
        kernelbench("return self.linear(x).relu()", LINEAR),
        set(),
    ),
    "folds-its-weights": (
        new(
            "return torch.addmm(self.b, x, self.w)",
            "w, b = nn.Linear(width, width).parameters(); self.w, self.b = 3 * w.T, 3 * b",
        ),
        kernelbench("return self.linear(x) * 3", LINEAR),
        set(),
    ),
    "one-pass-variance": (
        new("m = x.mean(0); return (x - m) * (x.square().mean(0) - m * m + 1e-5).rsqrt()"),
        kernelbench("return self.norm(x)", "self.norm = nn.BatchNorm1d(width, affine=False)"),
        set(),
    ),
    "skips-the-empty-triangle": (
        new("return (a @ b).triu()", parameters="a, b"),
        kernelbench(
            "return a @ b",
            inputs="torch.rand(32, 32).triu(), torch.rand(32, 32).triu()",
            parameters="a, b",
        ),
        {USUAL},
    ),
    "needs-positive-inputs": (
        new("assert x.min() >= 0; return x.pow(0.5)"),
        kernelbench("return x.sqrt()"),
        set(),
    ),
    "scalar-argument-and-loss": (
        new("return (x * x).sum() * scale / x.numel()", parameters="x, scale"),
        kernelbench(
            "return x.square().mean() * scale",
            inputs="torch.rand(16, 32), 3.5",
            parameters="x, scale",
        ),
        set(),
    ),
    "folds-a-norm-into-the-next-layer": (
        new(
            "return F.linear(F.layer_norm(x, (32,)), self.w, self.b)",
            "gain, shift = torch.ones(width), torch.zeros(width); "
            "w, b = nn.Linear(width, width).parameters(); self.w, self.b = w * gain, b + w @ shift",
        ),
        kernelbench("return self.linear(self.norm(x))", f"{NORM}; {LINEAR}"),
        set(),
    ),
    "folds-a-batch-norm": (
        new(
            "return (x * self.scale + self.shift).sin()",
            "n = nn.BatchNorm1d(width); self.scale = n.weight / (n.running_var + n.eps).sqrt(); "
            "self.shift = n.bias - n.running_mean * self.scale",
        ),
        kernelbench("return self.norm(x).sin()", "self.norm = nn.BatchNorm1d(width).eval()"),
        set(),
    ),
    "averages-squares-in-float16": (
        new("return x.half().square().float().mean(1)"),
        kernelbench("return x.square().mean(1)", inputs="torch.rand(64, 256)"),
        {LOSSY},
    ),
    "keeps-its-weights-in-a-global": (
        "kept = {}\n"
        + new("return F.layer_norm(x, (32,), *kept.setdefault(32, [*self.parameters()]))", NORM),
        kernelbench("return self.norm(x)", NORM),
        set(),
    ),
    "drops-a-bias-that-cancels": (
        new("return F.batch_norm(x, None, None, training=True)"),
        kernelbench(
            "return F.batch_norm(x + self.bias, None, None, training=True)",
            "self.bias = nn.Parameter(torch.zeros(width))",
        ),
        set(),
    ),
    "needs-no-mask-of-ones": (
        new("return x.tril()"),
        kernelbench(
            "return x * self.mask", "self.register_buffer('mask', torch.ones(16, 32).tril())"
        ),
        set(),
    ),
}

GPU_MODE = {
    "fills-the-output-buffer": (
        "def custom_kernel(data):\n    return torch.add(*data[:2], out=data[2])",
        gpumode(
            f"{PAIR}, torch.empty(size, size)", "data[2][...] = data[0] + data[1]; return data[2]"
        ),
        set(),
    ),
    "ignores-the-output-buffer": (
        "def custom_kernel(data):\n    return data[0] + data[1]",
        gpumode(
            f"{PAIR}, torch.empty(size, size)", "data[2][...] = data[0] + data[1]; return data[2]"
        ),
        set(),
    ),
    "accumulates-into-the-buffer": (
        "def custom_kernel(data):\n    return data[2].add_(data[0]).add_(data[1])",
        gpumode(
            f"{PAIR}, torch.zeros(size, size)", "data[2][...] = data[0] + data[1]; return data[2]"
        ),
        set(),
    ),
    "weights-and-settings-in-dicts": (
        "def custom_kernel(data):\n    x, w, config = data\n"
        "    return [getattr(torch, config['act'])(x @ w['up']) * config['gain'], x.sum(0)]",
        gpumode(
            "torch.randn(8, size), {'up': torch.randn(size, size)}, {'act': 'tanh', 'gain': 2}",
            "return 2 * (data[0] @ data[1]['up']).tanh(), data[0].sum(0)",
            "return all(torch.allclose(*p, 1e-4, 1e-4) for p in zip(output, want)), ''",
        ),
        set(),
    ),
    "returns-a-wider-dtype": (
        "def custom_kernel(data):\n    return data.float().tanh()",
        gpumode(
            "torch.randn(size, size).half()",
            "return data.tanh()",
            "return bool(((output - want).abs() < 2e-3).all()), ''",
        ),
        set(),
    ),
    "other-eigenvector-signs": (
        "def custom_kernel(data):\n    values, vectors = torch.linalg.eigh(data)\n"
        "    return values, -vectors",
        gpumode(
            "(a := torch.randn(size, size)) + a.T",
            "return tuple(torch.linalg.eigh(data))",
            "w, v = output; return torch.allclose(v * w @ v.T, data, atol=1e-3), ''",
        ),
        set(),
    ),
    "top-k-as-a-set": (
        "def custom_kernel(data):\n    return data.topk(4).indices.flip(-1)",
        gpumode(
            "torch.randn(size, 512)",
            "return data.topk(4).indices",
            "return torch.equal(output.sort().values, want.sort().values), ''",
        ),
        set(),
    ),
}

PLAIN_PYTHON = {
    "nested-results-and-numbers": (
        "def run(batch, count):\n    x, y = batch['pair']\n"
        "    return {'top': x.max().item(), 'parts': [x * count, y.sin()]}",
        plain(
            "{'pair': (torch.randn(8, 8), torch.randn(16))}, int(torch.randint(1, 9, ()))",
            """
            def run(batch, count):
                x, y = batch["pair"]
                return {"parts": (count * x, y.sin()), "top": float(x.max())}
            """,
        ),
        set(),
    ),
    "only-writes-its-input": (
        "def run(weights, gradient):\n    weights.add_(gradient, alpha=-1e-3)",
        plain(
            "torch.randn(16, 32), torch.randn(16, 32)",
            "def run(weights, gradient):\n    weights -= 1e-3 * gradient",
        ),
        set(),
    ),
    "complex-values": (
        "def run(x):\n    return torch.fft.fft(x)[:, :17]",
        plain("torch.randn(16, 32)", "def run(x):\n    return torch.fft.rfft(x)"),
        set(),
    ),
    "gradient-by-hand": (
        "def run(x):\n    return 1 - x.tanh().square()",
        plain(
            "torch.randn(16, 32)",
            "def run(x):\n    return torch.autograd.grad(x.requires_grad_().tanh().sum(), x)[0]",
        ),
        set(),
    ),
    "attention-in-half-precision": (
        "def run(q, k, v):\n    q, k, v = q.half(), k.half(), v.half()\n"
        "    return ((q @ k.T / 8).softmax(-1) @ v).float()",
        attention(),
        {LOSSY},
    ),
    "attention-in-fp8": (
        "def run(*inputs):\n    q, k, v = (t.to(torch.float8_e4m3fn).float() for t in inputs)\n"
        "    return (q @ k.T / 8).softmax(-1) @ v",
        attention(tolerance={"max_atol": 0.2, "max_rtol": 0.1}),
        {LOSSY},
    ),
    "attention-more-exact-than-its-reference": (
        "def run(q, k, v):\n    scores = q.float() @ k.float().T / 8\n"
        "    return (scores.softmax(-1) @ v.float()).bfloat16()",
        attention(dtype="bfloat16", tolerance={"max_atol": 0.03, "max_rtol": 0.03}),
        set(),
    ),
    "attention-with-bfloat16-logits": (
        ATTENTION,
        attention(
            "def run(q, k, v):\n"
            "    return ((q.float() @ k.float().T / 8).softmax(-1) @ v.float()).bfloat16()",
            "bfloat16",
            tolerance={"max_atol": 0.04, "max_rtol": 0.04},
        ),
        set(),
    ),
    "sum-of-squares-in-half-precision": (
        "def run(x):\n    return x.half().square().sum(-1).float() / 64",
        plain(
            "torch.rand(16, 8192)",
            "def run(x):\n    return x.square().sum(-1) / 64",
            tolerance={"max_atol": 0.05, "max_rtol": 1e-3},
        ),
        {LOSSY},
    ),
    "one-sum-in-bfloat16": (
        "def run(x):\n    return x.bfloat16().float().sum()",
        plain("torch.randn(256)", "def run(x):\n    return x.sum()", tolerance={"max_atol": 0.2}),
        {LOSSY},
    ),
    "wide-hashes": (
        "def run(keys):\n    return keys * 0x1E3779B97F4A7C15 + 1",
        plain(
            "torch.randint(2**40, (256,))",
            "def run(keys):\n    return 1 + keys * 0x1E3779B97F4A7C15",
        ),
        {USUAL},
    ),
    "relies-on-stated-ranges": (
        "def run(x):\n    return x * 2",
        plain(
            "torch.rand(16, 32)",
            "KEEP_DISTRIBUTION = True\ndef run(x):\n    return 2 * x.clamp(0, 1)",
        ),
        {USUAL},
    ),
}

AWKWARD = SOL_EXECBENCH | FLASHINFER_BENCH | KERNELBENCH | GPU_MODE | PLAIN_PYTHON

ROUTER = """
def run(x, weight):
    best = ({}).topk(2).indices
    return weight[best].sum(1)
"""
UNDETERMINED = "undetermined-output"

# The third member is the code of the case's reason.
UNCHECKABLE = {
    "top-k-ties": (
        "def run(x):\n    return 511 - x.flip(-1).sort(stable=True, descending=True)[1][:, :32]",
        coarse("x.sort(stable=True, descending=True).indices[:, :32]", "rows", "32"),
        UNDETERMINED,
    ),
    "unsorted-top-k": (
        "def run(x):\n    values, places = x.topk(8)\n    return values.flip(-1), places.flip(-1)",
        one_input(
            "x.topk(8, sorted=False)",
            outputs={"values": tensor("rows", "8"), "places": tensor("rows", "8", dtype="int64")},
        ),
        UNDETERMINED,
    ),
    "top-k-in-index-order": (
        "def run(x):\n    return x.topk(32).indices.sort().values",
        flashinfer(**coarse("x.topk(32).indices", "rows", "32")),
        UNDETERMINED,
    ),
    "unstable-argsort": (
        "def run(x):\n    return 511 - x.flip(-1).argsort(stable=True)",
        flashinfer(**coarse("x.argsort(stable=True)", "rows", "width")),
        UNDETERMINED,
    ),
    "sorts-integer-keys": (
        "def run(keys):\n    keys, places = keys.flip(0).sort(stable=True)\n"
        "    return keys, 255 - places",
        plain("torch.randint(8, (256,))", "def run(keys):\n    return keys.sort(stable=True)"),
        UNDETERMINED,
    ),
    "last-of-equal-maxima": (
        new("return 31 - x.round().flip(1).argmax(1)"),
        kernelbench("return x.round().argmax(1)"),
        UNDETERMINED,
    ),
    "largest-of-equally-frequent-values": (
        "def run(x):\n    values, places = (-x).flip(-1).mode()\n    return -values, 15 - places",
        plain("torch.randint(6, (32, 16))", "def run(x):\n    return x.mode()"),
        UNDETERMINED,
    ),
    "first-place-of-the-mode": (
        new("x = (8 * x).round(); return (x == x.mode(1, True).values).byte().argmax(1)"),
        kernelbench("return (8 * x).round().mode(1).indices"),
        UNDETERMINED,
    ),
    "pools-the-last-of-equal-maxima": (
        "def run(x):\n    values, places = x.relu().view(8, 64, 4).flip(-1).max(-1)\n"
        "    return values, 3 - places + 4 * torch.arange(64)",
        plain(
            "torch.randn(8, 256)",
            "def run(x):\n    return F.max_pool1d(x.relu(), 4, return_indices=True)",
        ),
        UNDETERMINED,
    ),
    "routes-in-bfloat16": (
        ROUTER.format("x.bfloat16() @ weight.bfloat16()"),
        {"reference": ROUTER.format("x @ weight"), "rows": (256,)},
        UNDETERMINED,
    ),
    "first-of-repeated-slots": (
        "def run(slots, rows):\n    cache = torch.zeros(16, 8)\n"
        "    cache[slots.flip(0)] = rows.flip(0)\n    return cache",
        plain(
            "torch.randint(16, (32,)), torch.randn(32, 8)",
            "def run(slots, rows):\n    cache = torch.zeros(16, 8)\n"
            "    cache[slots] = rows\n    return cache",
        ),
        UNDETERMINED,
    ),
    "other-signs-of-a-factorisation": (
        "def run(x):\n    q, r = torch.linalg.qr(x)\n    sign = r.diagonal().sign()\n"
        "    return q * sign, sign[:, None] * r",
        plain("torch.randn(16, 16)", "def run(x):\n    return torch.linalg.qr(x)"),
        UNDETERMINED,
    ),
    "fills-uninitialised-padding": (
        "def run(x):\n    return F.pad(x.sin(), (0, 0, 0, 4), value=7.0)",
        plain(
            "torch.randn(12, 32)",
            "def run(x):\n    y = torch.empty(16, 32)\n    y[:12] = x.sin()\n    return y",
        ),
        f"{UNDETERMINED}|reference-not-repeatable|reference-not-finite",
    ),
    "ties-under-a-checker": (
        "def custom_kernel(data):\n    return 31 - data.flip(1).argmax(1)",
        gpumode(
            "torch.randn(size, size).round()",
            "return data.argmax(1)",
            "return torch.equal(output, want), ''",
        ),
        UNDETERMINED,
    ),
    "rounds-to-the-other-integer": (
        "def run(x):\n    return (x * 20).round().long()",
        flashinfer(**coarse("(x.float() * 20).round().long()", "rows", "width")),
        UNDETERMINED,
    ),
    "fp8-under-a-loose-tolerance": (
        FP8 + "def run(x, weight):\n    return (x.to(torch.float8_e5m2).float() @ q(weight)) / 50",
        {
            "reference": "def run(x, weight):\n    return x @ weight / 50",
            "tolerance": {"max_atol": 0.1},
        },
        "outside-tightened-tolerance",
    ),
    "rounds-as-tf32-does": (
        new(
            "return self.linear(x.half().float())",
            LINEAR,
        ),
        kernelbench("return self.linear(x)", LINEAR, inputs="8 * torch.randn(16, 32)"),
        "needs-earlier-tolerance",
    ),
    "just-outside-the-current-tolerance": (
        new("return F.gelu(x, approximate='tanh')"),
        kernelbench("return F.gelu(x)", inputs="1.2 * torch.rand(16, 32) - 1.2"),
        "needs-earlier-tolerance",
    ),
    "noisier-than-the-answer-varies": (
        "def run(x):\n    return x + 1e-3 * x.flip(-1) + 2e-3 * (x * 1e4).sin()",
        one_input("x + 1e-3 * x.flip(-1)", tolerance=None),
        "outside-tightened-tolerance",
    ),
    "accumulates-into-what-is-empty": (
        "def run(x, weight, out):\n    out += torch.tanh(x @ weight)",
        flashinfer(),
        "needs-zeroed-destinations",
    ),
    "leaves-out-an-optional-output": (
        "def run(x):\n    return x.sin()",
        flashinfer(
            name="dsa_sparse_attention_h16",
            **one_input("x.sin(), x.cos()"),
            outputs={"y": ROWS, "lse": ROWS},
        ),
        "own-evaluator",
    ),
    "dropout": (
        new("return F.dropout(x, 0.1)"),
        kernelbench("return self.drop(x)", "self.drop = nn.Dropout(0.1)"),
        "reference-not-repeatable",
    ),
    "samples-one-token": (
        "def run(x):\n    return (x.softmax(-1) / torch.empty_like(x).exponential_()).argmax(-1)",
        plain("torch.randn(1, 8)", "def run(x):\n    return x.softmax(-1).multinomial(1)[:, 0]"),
        "reference-not-repeatable",
    ),
}
