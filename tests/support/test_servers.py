import json
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import redis
import sqlalchemy as sa

from tests.support import servers
from tests.support.children import spawn
from tests.support.deployment import eventually


def execute(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].scalar() if results[-1].returns_rows else None


@pytest.mark.parametrize("repeat", range(2))
def test_each_test_gets_an_empty_database(database_url, repeat):
    assert execute(database_url, "CREATE TABLE t (n int)", "SELECT count(*) FROM t") == 0


@pytest.mark.parametrize("repeat", range(2))
def test_each_test_gets_an_empty_redis(redis_url, repeat):
    with redis.Redis.from_url(redis_url) as client:
        assert client.incr("n") == 1


def test_postgres_keeps_its_address_and_commits_across_a_crash():
    with servers.PostgresServer() as server:
        url = server.create_database()
        execute(url, "CREATE TABLE t AS SELECT 7 AS n")
        server.stop(crash=True)
        with pytest.raises(sa.exc.OperationalError):
            execute(url, "SELECT 1")
        server.start()
        assert execute(url, "SELECT n FROM t") == 7
    assert not server.folder.exists()


@pytest.mark.parametrize(("strict", "outcome"), [(False, pytest.skip), (True, pytest.fail)])
def test_a_missing_tool_skips_unless_everything_is_required(monkeypatch, strict, outcome):
    monkeypatch.setattr(servers, "REQUIRE_ALL", strict)
    with pytest.raises(outcome.Exception, match="needs a tool"):
        servers.require(None, "a tool")


ABANDONING = """
import json, sys
from pathlib import Path
from tests.support.deployment import Deployment
from tests.support.ledgers import World
from tests.support.servers import PostgresServer, RedisServer

with PostgresServer() as one, RedisServer() as two, Deployment(World(Path(sys.argv[1]))) as three:
    ports = [one.port, two.port, int(three.api().url.rpartition(":")[2])]
    print(json.dumps([ports, [str(one.folder), str(two.folder)]]), flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PR_SET_PDEATHSIG")
@pytest.mark.usefixtures("postgres_server", "redis_server")
def test_no_server_outlives_a_test_run_that_is_killed(tmp_path):
    def is_closed(port):
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", ABANDONING, tmp_path]
    with spawn(command, cwd=Path(__file__).parents[2], **pipes) as run:
        ports, folders = json.loads(run.stdout.readline())
        assert not any(map(is_closed, ports))
        run.kill()
    eventually(lambda: all(map(is_closed, ports)), "the servers' end")
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
