"""Real PostgreSQL and Redis servers for tests, each on a free loopback port."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.children import spawn

REQUIRE_ALL = os.environ.get("KLEDGER_TEST_REQUIRE_ALL") == "1"
PATIENCE_S = 120


def require(found, what):
    """Return `found`. If it is false, skip the test, or fail it where nothing may be missing."""
    if found:
        return found
    if REQUIRE_ALL:
        pytest.fail(f"needs {what}, and KLEDGER_TEST_REQUIRE_ALL=1 forbids a skip", pytrace=False)
    pytest.skip(f"needs {what}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A child process with its own folder. A `with` block starts it, and removes it afterwards.

    The port and the folder outlive `stop`, so clients can reconnect after `start`.
    """

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self):
        # Not pytest's tmp_path: another user may have to reach this folder.
        self.folder = Path(tempfile.mkdtemp(prefix="kledger-test-"))
        self.port = free_port()
        self._process = None
        self._run_as = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Return once the server answers."""
        if self._process is not None:
            return
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = spawn(
                self._command(),
                orphan_signal=self.crash_signal,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                **self._run_as,
            )
        deadline = time.monotonic() + PATIENCE_S
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(crash=True)
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()}")
            time.sleep(0.03)

    def stop(self, *, crash=False):
        """With `crash`, the server gets no chance to save anything."""
        if self._process is not None:
            self._process.send_signal(self.crash_signal if crash else self.stop_signal)
            self._process.wait(PATIENCE_S)
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)


class PostgresServer(Server):
    stop_signal = signal.SIGINT
    crash_signal = signal.SIGQUIT

    def __init__(self):
        require(find_spec("psycopg"), "psycopg (the 'postgres' extra)")
        self.programs = require(_postgres_programs(), "PostgreSQL's initdb and postgres")
        super().__init__()
        self._numbers = itertools.count()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = _unprivileged_user()
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._run_as = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def start(self):
        if not (self.folder / "data").exists():
            options = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync"
            subprocess.run(
                [self.programs / "initdb", *options.split()],
                cwd=self.folder,
                stdout=subprocess.DEVNULL,
                check=True,
                **self._run_as,
            )
        super().start()

    def create_database(self):
        """The SQLAlchemy URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with self._connect() as connection:
            connection.execute(statement)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _command(self):
        # Without fsync a commit still survives the server's crash, though not the machine's.
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        return [self.programs / "postgres", *options.split()]

    def _connect(self):
        import psycopg

        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="postgres", dbname="postgres", autocommit=True
        )

    def _answers(self):
        import psycopg

        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True


class RedisServer(Server):
    """Keeps nothing on disk, so a restart loses every message."""

    def __init__(self):
        self.program = require(shutil.which("redis-server"), "redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def flush(self):
        assert self._ask(b"FLUSHALL") == b"+OK\r\n"

    def _command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def _ask(self, command):
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE_S) as connection:
            connection.sendall(command + b"\r\n")
            return connection.recv(256)

    def _answers(self):
        try:
            return self._ask(b"PING") == b"+PONG\r\n"
        except OSError:
            return False


def _postgres_programs():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
    initdb = newest or shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def _unprivileged_user():
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.create_database()
    yield url
    postgres_server.drop_database(url)


@pytest.fixture
def redis_url(redis_server):
    redis_server.flush()
    return redis_server.url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'ledger.db'}"
    return request.getfixturevalue("postgres_url")
