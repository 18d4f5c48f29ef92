"""The storages that keep a state."""

import pytest

from drover import MemoryStorage, SqliteStorage


@pytest.fixture
def sqlite(tmp_path):
    with SqliteStorage(tmp_path / "runs.db") as storage:
        yield storage


@pytest.fixture(params=["memory", "sqlite"])
def storage(request):
    return MemoryStorage() if request.param == "memory" else request.getfixturevalue("sqlite")
