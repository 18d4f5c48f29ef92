"""Running programs on each executor."""

import asyncio
import contextlib
import json
from pathlib import Path
from types import SimpleNamespace

import probes
import pytest
from codemode_stall import attempt
from workerd_server import Workerd


@pytest.fixture(scope="session")
def stall_server(tmp_path_factory):
    target = f"{Path(__file__).with_name('codemode_stall.py')}:PROBES"
    folder = tmp_path_factory.mktemp("bundle")
    with contextlib.chdir(Path(probes.__file__).parent):
        server = Workerd(target, folder, program="probes:Program", code_mode=True)
    yield server.start()
    server.kill()
    print(server.log()[-5000:])


@pytest.fixture
def in_worker(stall_server):
    def run(*programs, **options):
        options = json.dumps({"programs": programs, **options})
        return SimpleNamespace(**probes.ask(stall_server, "/object/attempt", options=options))

    return run


@pytest.fixture(params=["monty", "workerd"])
def either(request):
    """Takes a program in both languages, or a list of them in each, and runs the executor's."""
    from drover.codemode import MontyExecutor

    def run(*, python, javascript, **options):
        code = python if request.param == "monty" else javascript
        programs = [code] if isinstance(code, str) else code
        if request.param == "workerd":
            return request.getfixturevalue("in_worker")(*programs, **options)
        return SimpleNamespace(**asyncio.run(attempt(MontyExecutor(), programs, **options)))

    return run
