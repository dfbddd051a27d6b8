"""What one sandbox may see and use."""

import os
import site
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from workers.harness import toolchain

_PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include")
_SYSTEM_FILES = (
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/usr/local/nvidia",
    "/usr/share",
    "/sys",
)


@dataclass(frozen=True)
class Policy:
    confined: bool
    gpu: bool
    readable: list[str]
    environment: dict[str, str]
    memory_bytes: int
    disk_bytes: int
    output_bytes: int
    processes: int


def package_folders() -> list[str]:
    """Where installed packages are. An editable project's own folder is not among them."""
    torch = find_spec("torch")
    beside_torch = [str(Path(torch.origin).parent.parent)] if torch and torch.origin else []
    return list(dict.fromkeys([*beside_torch, *site.getsitepackages()]))


def system_libraries() -> list[str]:
    """Named part by part, because a prefix such as /usr or a project's may also hold keys."""
    prefixes = ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix)
    paths = [Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS]
    paths += [Path(sys.prefix, "pyvenv.cfg"), *map(Path, (*_SYSTEM_FILES, *package_folders()))]
    paths += Path("/usr/local").glob("cuda*")
    searched = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    paths += [path for path in searched if path.is_absolute() and (path / "libcuda.so.1").exists()]
    if (cuda := toolchain.cuda_home()) and str(cuda) not in prefixes:
        paths.append(cuda)
    return sorted({str(path) for path in paths if path.exists()})
