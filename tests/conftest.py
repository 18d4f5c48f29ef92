"""What every test shares. Above all, none can reach a real provider."""

import asyncio
import functools
import gc
import os
import subprocess
import sys

import anyio
import pytest
import trio

from drover import AgentSpec, MemoryStorage, SqliteStorage
from drover.testing import ScriptedModel

# On import, so that fixtures of any scope and child processes are covered too.
for _name in list(os.environ):
    if _name.endswith(("_API_KEY", "_BASE_URL")) or _name == "DROVER_HTTP_TRANSPORT":
        del os.environ[_name]

_RUNNERS = {
    "asyncio": lambda main: asyncio.run(main()),
    "trio": trio.run,
    "anyio-asyncio": anyio.run,
    "anyio-trio": functools.partial(anyio.run, backend="trio"),
}


@pytest.fixture(params=_RUNNERS)
def on_loop(request, caplog):
    """Runs an async function on a new loop of each kind. The loop must report no trouble."""

    def run(main):
        async def bounded():
            with anyio.fail_after(30):
                return await main()

        return _RUNNERS[request.param](bounded)

    yield run
    gc.collect(1)
    assert not [r for r in caplog.get_records("call") if r.name.startswith(("asyncio", "trio"))]


@pytest.fixture
def agent():
    """Makes a spec whose model gives these replies in order."""

    def make(*replies, **fields):
        return AgentSpec(id="test", model=ScriptedModel(replies), **fields)

    return make


@pytest.fixture
def sqlite(tmp_path):
    with SqliteStorage(tmp_path / "runs.db") as storage:
        yield storage


@pytest.fixture(params=["memory", "sqlite"])
def storage(request):
    if request.param == "sqlite":
        yield request.getfixturevalue("sqlite")
    else:
        with MemoryStorage() as storage:
            yield storage


@pytest.fixture
def start_python():
    """Starts a program with pipes. It is killed when the test ends."""
    children = []

    def start(code, *arguments):
        # Python 3.12 warns of any fork beside threads.
        flags = ["-W", "error", "-W", "ignore:This process:DeprecationWarning"]
        command = [sys.executable, "-u", *flags, "-c", code, *map(str, arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        children.append(subprocess.Popen(command, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
