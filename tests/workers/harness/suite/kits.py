"""Writes small kits. Unless told otherwise, the operation is y = tanh(x @ weight)."""

import json
import re
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

EXAMPLES = Path(__file__).parents[4] / "examples" / "kits"
PRELUDE = "import gc, os, sys, threading, time\nimport torch\n"
PROBLEM_PRELUDE = "import torch\nfrom torch import nn\nfrom torch.nn import functional as F\n"
STRICT = {"max_atol": 1e-4, "max_rtol": 1e-4, "required_matched_ratio": 1.0}
PLAIN = "def run(x, weight):\n    return torch.tanh(x @ weight)\n"


def tensor(*shape, dtype="float32"):
    return {"shape": list(shape), "dtype": dtype}


def write_kit(
    folder,
    kernel=PLAIN,
    *,
    reference=PLAIN,
    inputs=None,
    outputs=None,
    given=None,
    rows=(16,),
    width=32,
    tolerance=STRICT,
    definition=None,
    spec=None,
    sources=None,
    problem=None,
):
    """A kernel whose `run` ends with the parameter `out` is passed its destination."""
    if problem:
        return _write_problem_kit(folder, kernel, *problem)
    inputs = inputs or {"x": tensor("rows", "width"), "weight": tensor("width", "width")}
    sources = sources or {"kernel.py": PRELUDE + dedent(kernel)}
    files = {
        "definition.json": {
            "name": "operation",
            "op_type": "test",
            "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": width}},
            "inputs": inputs,
            "outputs": outputs or {"y": tensor("rows", "width")},
            "reference": PRELUDE + dedent(reference),
            **(definition or {}),
        },
        "solution.json": {
            "name": "solution",
            "definition": "operation",
            "author": "tests",
            "spec": {
                "languages": ["pytorch"],
                "target_hardware": ["LOCAL"],
                "entry_point": f"{next(iter(sources))}::run",
                "dependencies": ["torch"],
                "destination_passing_style": bool(re.search(r"def run\(.*, out\)", kernel)),
                **(spec or {}),
            },
            "sources": [{"path": path, "content": text} for path, text in sources.items()],
        },
    }
    cases = [
        {
            "uuid": f"case-{index}",
            "axes": {"rows": count},
            "inputs": {name: {"type": "random"} for name in inputs} | (given or {}),
            "tolerance": tolerance,
        }
        for index, count in enumerate(rows)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "workload.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    return folder


def _write_problem_kit(folder, kernel, form, source, stated):
    from ledger import problems

    files = {"reference.py": (PROBLEM_PRELUDE + dedent(source)).encode()}
    if form == "gpumode":
        listed = [{"name": name, "source": name} for name in files]
        listed.append({"name": "submission.py", "source": "@SUBMISSION@"})
        task = {"files": listed, "benchmarks": [{"size": 32, "seed": 7}]}
        files["task.yml"] = json.dumps(task).encode()
        problem = problems.gpumode_problem("task", task, files.__getitem__)
    else:
        problem = replace(problems.python_problem("reference.py", files), **stated)
    code = problems.Kernel({"mine.py": (PROBLEM_PRELUDE + dedent(kernel)).encode()}, "mine.py")
    for name, content in problems.kit_folder(problem, code).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def flashinfer(op_type="test", name="operation", **options):
    """Options for a kit in FlashInfer-Bench's dialect, which states no tolerance."""
    spec = {"languages": None, "language": "python"}
    definition = {"op_type": op_type, "name": name, **options.pop("definition", {})}
    return options | {"spec": spec, "definition": definition, "tolerance": None}


def made(maker, reference, inputs, **options):
    """Options for a kit whose inputs all come from `maker`, an expression that gives a dict."""
    return options | {
        "reference": f"def make(axes, device):\n    return {maker}\n{dedent(reference)}",
        "inputs": inputs,
        "given": {name: {"type": "custom"} for name in inputs},
        "definition": {"custom_inputs_entrypoint": "make", **options.get("definition", {})},
    }


def module(name, forward, init="pass", parameters="x"):
    """The source of a module, whose `init` and `forward` are statements on one line."""
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, width):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, {parameters}):\n        {forward}\n"
    )


def kernelbench(forward, init="pass", inputs="torch.rand(16, 32)", parameters="x"):
    makers = f"def get_init_inputs():\n    return [32]\ndef get_inputs():\n    return [{inputs}]\n"
    return {"problem": ("kernelbench", module("Model", forward, init, parameters) + makers, {})}


def gpumode(data, reference, checker="return torch.allclose(output, want, 1e-4, 1e-4), 'differs'"):
    """`data` is an expression, and the others are statements on one line."""
    source = (
        "def generate_input(size, seed):\n    torch.default_generator.manual_seed(seed)\n"
        f"    return {data}\n"
        f"def ref_kernel(data):\n    {reference}\n"
        f"def check_implementation(data, output):\n    want = ref_kernel(data)\n    {checker}\n"
    )
    return {"problem": ("gpumode", source, {})}


def plain(inputs, reference, **stated):
    source = f"{dedent(reference)}\ndef get_inputs():\n    return {inputs}\n"
    return {"problem": ("python", source, stated)}


def one_input(expression, **options):
    """Options for a kit whose reference is an expression of `x` alone."""
    reference = f"def run(x):\n    return {expression}\n"
    return {"reference": reference, "inputs": {"x": tensor("rows", "width")}, **options}


# The default tolerance is larger than nearly all of these probabilities.
WIDE_SOFTMAX = one_input("x.softmax(-1)", rows=(2,), width=4096, tolerance=None)
