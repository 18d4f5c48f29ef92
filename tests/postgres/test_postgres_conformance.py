"""The exported cases, State's among them, directly and through PgBouncer."""

import anyio
import pytest
from postgres_servers import Bouncer

from drover import PostgresStorage
from drover.testing.conformance import CASES


@pytest.fixture(scope="module")
def urls(shared_cluster):
    shared_cluster.start()
    url = shared_cluster.new_database()
    with Bouncer(shared_cluster) as bouncer:
        yield {"direct": url, "bounced": bouncer.before(url)}


@pytest.mark.parametrize(("way", "backend"), [("direct", "asyncio"), ("bounced", "trio")])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_the_adapter_conforms(case, way, backend, urls):
    with PostgresStorage(urls[way], schema=f"{way}_{CASES.index(case)}") as storage:
        anyio.run(case, storage.ports, backend=backend)
