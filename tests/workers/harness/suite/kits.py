"""Writes small kits. Unless told otherwise, the operation is y = tanh(x @ weight)."""

import json
import re
from pathlib import Path
from textwrap import dedent

EXAMPLES = Path(__file__).parents[4] / "examples" / "kits"
PRELUDE = "import gc, os, sys, threading, time\nimport torch\n"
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
):
    """A kernel whose `run` ends with the parameter `out` is passed its destination."""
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


def one_input(expression, **options):
    """Options for a kit whose reference is an expression of `x` alone."""
    reference = f"def run(x):\n    return {expression}\n"
    return {"reference": reference, "inputs": {"x": tensor("rows", "width")}, **options}


# The default tolerance is larger than nearly all of these probabilities.
WIDE_SOFTMAX = one_input("x.softmax(-1)", rows=(2,), width=4096, tolerance=None)
