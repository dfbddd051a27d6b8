import pytest
import redis
import sqlalchemy as sa

from tests.support import servers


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
