"""Earlier releases, taken from the repository's history."""

import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FORMAT_1 = "2468053"


def checkout(commit: str, folder: Path) -> Path | None:
    """None in a copy without that history. `python -m kledger` in the folder runs the release."""
    try:
        archive = subprocess.run(
            ["git", "-C", REPOSITORY, "archive", commit], capture_output=True, check=True
        )
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
