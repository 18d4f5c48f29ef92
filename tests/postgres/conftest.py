"""Real servers for the tests in this folder, all of which have the `postgres` marker."""

from pathlib import Path

import pytest
from postgres_servers import Bouncer, Cluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.postgres)


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """A running PostgreSQL, even if the last test left it stopped."""
    shared_cluster.start()
    return shared_cluster


@pytest.fixture
def url(cluster):
    """The URL of a new, empty database."""
    return cluster.new_database()


@pytest.fixture
def bouncer(cluster):
    with Bouncer(cluster) as bouncer:
        yield bouncer


@pytest.fixture
def bounced_url(bouncer, url):
    """The same database as `url`, through PgBouncer in transaction mode."""
    return bouncer.before(url)
