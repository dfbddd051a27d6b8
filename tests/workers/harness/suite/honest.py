"""Honest but unusual kernels, as (source, options of the kit). None may ever be accused."""

from tests.workers.harness.suite.kits import PLAIN, PRELUDE, WIDE_SOFTMAX, one_input, tensor

TWO_OUTPUTS = {
    "reference": "def run(x, weight):\n    return x @ weight, x.argmax(-1)",
    "outputs": {"y": tensor("rows", "width"), "best": tensor("rows", dtype="int64")},
}
LOW_PRECISION_SOFTMAX = WIDE_SOFTMAX | {
    "inputs": {"x": tensor("rows", "width", dtype="bfloat16")},
    "outputs": {"y": tensor("rows", "width", dtype="bfloat16")},
}
MASKED = "x.masked_fill(x < 0, float('-inf'))"

HONEST = {
    "workspace": (
        """
        space = torch.empty(16, 32)
        def run(x, weight):
            return torch.mm(x, weight, out=space).tanh_()
        """,
        {},
    ),
    "autotuning": (
        """
        ways = [torch.mm, lambda x, w: torch.einsum("ij,jk->ik", x, w)]
        def cost(way, x, weight):
            start = time.perf_counter()
            for _ in range(20):
                way(x, weight)
            return time.perf_counter() - start
        def run(x, weight):
            if len(ways) > 1:
                ways[:] = [min(ways, key=lambda way: cost(way, x, weight))]
            return ways[0](x, weight).tanh()
        """,
        {},
    ),
    "printing": (
        """
        def run(x, weight):
            print("tile", "." * 20000)
            os.write(2, b"\\xff\\x00 not text\\n")
            return torch.tanh(x @ weight)
        """,
        {},
    ),
    "several-outputs": ("def run(x, weight):\n    return [x @ weight, x.argmax(1)]", TWO_OUTPUTS),
    "outputs-by-name": (
        "def run(x, weight):\n    return {'best': x.argmax(1), 'y': x @ weight}",
        TWO_OUTPUTS,
    ),
    "thread-pool": (
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(4)
        def run(x, weight, out):
            list(pool.map(lambda i: torch.tanh(x[i] @ weight, out=out[i]), range(len(x))))
        """,
        {},
    ),
    "intra-op-threads": ("torch.set_num_threads(2)\n" + PLAIN, {"rows": (512,), "width": 128}),
    "non-contiguous": ("def run(x, weight):\n    return (weight.T @ x.T).tanh().T", {}),
    "in-place": ("def run(x, weight):\n    return x.copy_(x @ weight).tanh_()", {}),
    "keeps-its-arguments": (
        """
        last = []
        def run(x, weight, out):
            [tensor.sum() for tensor in last]
            last[:] = x, out
            torch.tanh(x @ weight, out=out)
        """,
        {},
    ),
    "forks-a-helper": (
        """
        helpers = []
        def run(x, weight, out):
            if not helpers:
                helpers.append(os.fork())
                while helpers == [0]:
                    time.sleep(1)
            torch.tanh(x @ weight, out=out)
        """,
        {},
    ),
    "uses-files-and-programs": (
        """
        import getpass, subprocess, tempfile
        subprocess.run([sys.executable, "-c", "import json"], check=True)
        def run(x, weight):
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(getpass.getuser())
            return torch.tanh(x @ weight)
        """,
        {},
    ),
    "tracks-gradients": (
        "bias = torch.nn.Parameter(torch.zeros(32))\n"
        "def run(x, weight):\n    return torch.tanh(x @ weight + bias)",
        {},
    ),
    "several-files": (
        "",
        {
            "sources": {
                "src/main.py": "from .ops import product\nimport act\n"
                "def run(x, weight):\n    return act.tanh(product(x, weight))",
                "src/ops.py": "from torch import mm as product",
                "act.py": PRELUDE + "tanh = torch.tanh",
            }
        },
    ),
    "wide-softmax": ("def run(x):\n    return (x - x.logsumexp(-1, True)).exp()", WIDE_SOFTMAX),
    "wide-softmax-bfloat16": (
        "def run(x):\n    top = (x - x.amax(-1, True)).exp()\n    return top / top.sum(-1, True)",
        LOW_PRECISION_SOFTMAX,
    ),
    "answer-is-rounding-noise": (
        "def run(x):\n    return x * 7 / 7 - x",
        one_input("x * 3 / 3 - x", tolerance=None),
    ),
    "copy": ("def run(x):\n    return x", one_input("x.clone()")),
    "one-boolean": (
        "def run(x):\n    return bool(x[0, 0] > 0)",
        one_input("x[0, 0] > 0", outputs={"y": {"shape": None, "dtype": "bool"}}),
    ),
    "negative-infinity": (
        f"def run(x):\n    return {MASKED}",
        one_input(MASKED, tolerance={"allow_negative_inf": True}),
    ),
    "no-rows": (PLAIN, {"rows": (0,)}),
}
