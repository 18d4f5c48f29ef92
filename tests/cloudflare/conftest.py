"""Starting workerd. Each `test_workerd_*.py` here has the marker `cloudflare`."""

import pytest
from workerd_server import Workerd


def pytest_itemcollected(item):
    if item.path.name.startswith("test_workerd_"):
        item.add_marker(pytest.mark.cloudflare)


@pytest.fixture(scope="module")
def workerd(tmp_path_factory):
    """Bundles a target, and starts a server that lasts until the module's tests are done."""
    servers = []

    def start(target, **options):
        servers.append(Workerd(str(target), tmp_path_factory.mktemp("bundle"), **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.kill()
        print(server.log()[-5000:])
