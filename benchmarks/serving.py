"""A served ledger, and load on it."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support.servers import free_port

CLIENTS = 32

# Sends each line of a file in turn: a path, then perhaps a space and a body to post.
_SCRIPT = """
local requests, at = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local path, body = line:match("^(%S+) ?(.*)$")
    requests[#requests + 1] = body == "" and wrk.format("GET", path)
      or wrk.format("POST", path, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print("RESULT", summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    requests: int
    rate: float
    p99_ms: float


@contextmanager
def served(environment: Mapping[str, str], processes: int = 1) -> Iterator[str]:
    """The API and a worker, with their default settings but no quota. Yields the address."""
    address = f"127.0.0.1:{free_port()}"
    environment = {**os.environ, **environment, "KLEDGER_ATTESTATIONS_PER_DAY": "1000"}
    with ExitStack() as stack:
        for module in (["benchmarks.bare_server", address, str(processes)], ["workers"]):
            command = [sys.executable, "-m", *module]
            child = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(child).poll()
            stack.callback(child.terminate)
        for _ in range(300):
            with suppress(httpx.HTTPError):
                httpx.get(f"http://{address}/readyz").raise_for_status()
                break
            time.sleep(0.1)
        time.sleep(2)  # for the worker
        yield f"http://{address}"


def load(url: str, requests: Iterable[str], folder: Path, seconds: int = 3) -> Load:
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs `wrk`, which Debian and Homebrew package.")
    script, listed = folder / "load.lua", folder / "requests"
    script.write_text(_SCRIPT)
    listed.write_text("".join(f"{line}\n" for line in requests))
    command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}", "-s", script, url, "--", listed]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    done, microseconds, p99, errors = map(float, re.findall("RESULT(.*)", printed)[0].split())
    if errors:
        raise AssertionError(f"{errors:.0f} requests failed:\n{printed}")
    return Load(int(done), done / microseconds * 1e6, p99 / 1000)


def settle(url: str) -> None:
    """Wait until the worker has caught up, so that it does not slow the next measurement."""
    size = httpx.get(f"{url}/api/v1/ledger").json()["size"]
    while httpx.get(f"{url}/api/v1/ledger", params={"minSize": size}, timeout=30).is_error:
        pass
