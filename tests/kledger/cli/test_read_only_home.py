"""A home that nobody may write to, such as a snapshot, can still be read and checked."""

import os
import shutil
import subprocess
import sys

from tests.support.traffic import attestation

# Root may write anywhere until it gives up this capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def test_it_is_read_though_its_projections_lag(world, tmp_path):
    (run,) = world.ingest()
    world.assert_sound()
    client = world.client(world.operator.signer, app := world.public_app())
    client.submit(attestation(client.signer, run, "Not projected."))
    for database in (app.extensions["kledger"].ledger.database, world.log.database):
        database.close()
    home = shutil.copytree(world.settings.home, tmp_path / "a snapshot #1")
    subprocess.run(["chmod", "-R", "a-w", home], check=True)
    try:
        for arguments in (["show", run], ["verify", run], ["check"]):
            done = subprocess.run(
                [*UNPRIVILEGED, sys.executable, "-m", "kledger", *arguments],
                env=os.environ | {"KLEDGER_HOME": str(home)},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            assert arguments[0] != "show" or "may lag" in done.stderr
    finally:
        subprocess.run(["chmod", "-R", "u+w", home], check=True)
