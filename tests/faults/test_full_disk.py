"""A disk that really is full: a small tmpfs or, where none can be mounted, a limit on files."""

import os
import re
import resource
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from ledger.errors import Unavailable
from tests.support.ledgers import World
from tests.support.traffic import assert_kept, attestation


@pytest.fixture
def small_disk():
    """None without the right to mount."""
    with tempfile.TemporaryDirectory(prefix="kledger-test-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
        if os.geteuid() or subprocess.run(command, capture_output=True).returncode:
            yield None
            return
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 16))
    yield
    (disk / "filler").unlink()


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_through(world, shortage, caplog):
    """Write until the space runs out, and go on once there is some again."""
    (run,) = world.ingest()
    client = world.client(world.operator.signer, world.public_app(attestations_per_day=10**6))
    receipts = []
    with shortage, pytest.raises(Unavailable):
        for number in range(2000):
            request = attestation(client.signer, run, f"Number {number}.")
            receipts.append(client.submit(request))
    assert re.search(r"(?i)full|no space|I/O error", caplog.records[-1].fields["detail"])
    assert_kept(world, receipts)
    receipts.append(client.submit(request))
    assert_kept(world, receipts)
    world.assert_sound()


def test_sqlite_on_a_full_disk(small_disk, tmp_path, caplog):
    with World(small_disk or tmp_path) as world:
        write_through(
            world, filled(small_disk) if small_disk else files_limited_to(2 << 20), caplog
        )


def test_postgresql_on_a_full_disk(small_disk, postgres_server, tmp_path, caplog):
    if small_disk is None:
        pytest.skip("needs the right to mount a tmpfs")
    owner = postgres_server.folder.stat()
    (small_disk / "space").mkdir()
    os.chown(small_disk / "space", owner.st_uid, owner.st_gid)
    url = postgres_server.create_database()
    postgres_server.execute(f"CREATE TABLESPACE small LOCATION '{small_disk / 'space'}'")
    try:
        postgres_server.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET TABLESPACE small")
        with World(tmp_path, url) as world:
            write_through(world, filled(small_disk), caplog)
    finally:
        postgres_server.drop_database(url)
        postgres_server.execute("DROP TABLESPACE small")


def test_a_backup_that_does_not_fit_leaves_the_last_one(world, kledger, small_disk, tmp_path):
    folder = (small_disk or tmp_path) / "backups"
    folder.mkdir()
    kledger("backup", folder / "saved")
    last = (folder / "saved").read_bytes()
    world.ingest(*range(1000, 1040))
    with filled(small_disk) if small_disk else files_limited_to(len(last)):
        kledger("backup", folder / "saved", status=3)
    assert [file.read_bytes() for file in folder.iterdir()] == [last]
    world.assert_sound()
