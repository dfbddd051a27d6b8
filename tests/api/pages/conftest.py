import pytest

from tests.support.ledgers import World
from tests.support.pages import furnish, site


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A furnished ledger that the tests share, and so must not change."""
    with World(tmp_path_factory.mktemp("pages")) as world:
        made = furnish(world)
        made.world, made.app = world, site(world)
        made.get = made.app.test_client().get
        yield made
