"""One round of kills under load. `python -m benchmarks faults` runs many."""

from tests.support.ledgers import World
from tests.support.storm import Storm


def test_sqlite_and_the_embedded_broker_lose_nothing(world):
    storm = Storm(world, seed=1)
    storm.run(rounds=1)
    assert sorted(storm.struck) == ["api", "api_process", "runner", "worker"]
    assert storm.reruns["completed"]


def test_postgresql_and_redis_lose_nothing(
    tmp_path, postgres_server, postgres_url, redis_server, redis_url
):
    with World(tmp_path, postgres_url) as world:
        storm = Storm(world, seed=2, postgres=postgres_server, redis=redis_server)
        storm.run(rounds=1)
    assert storm.struck["postgres"] == storm.struck["redis"] == 1
    assert storm.reruns["completed"]
