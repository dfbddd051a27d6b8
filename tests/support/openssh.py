"""OpenSSH's real programs: a second opinion on key files, and an agent."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.children import spawn
from tests.support.servers import require


def program(name):
    return require(shutil.which(name), f"{name} (openssh-client)")


def run(name, *arguments):
    return subprocess.run(
        [program(name), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def keygen(path, *options, kind="ed25519", passphrase=""):
    run("ssh-keygen", "-q", "-t", kind, "-a", 1, "-N", passphrase, "-f", path, *options)
    return path


@contextmanager
def running_agent(monkeypatch):
    """Start an empty ssh-agent, and name it in SSH_AUTH_SOCK."""
    # Not under tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        socket_path = f"{folder}/agent"
        command = [program("ssh-agent"), "-D", "-a", socket_path]
        with spawn(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline(), "ssh-agent did not start"
                monkeypatch.setenv("SSH_AUTH_SOCK", socket_path)
                yield process
            finally:
                process.terminate()
