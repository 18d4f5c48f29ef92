"""Several processes on one database: racing, killed, frozen and forked."""

import signal
import textwrap
import time

import anyio
import pytest

from drover import PostgresStorage
from drover.testing.conformance.attempts import admitted

PRELUDE = """
import os, signal, sys
from drover import *
from drover.testing import ScriptedModel, call

storage = PostgresStorage(sys.argv[1], lease=float(sys.argv[2]))

def pay():
    print("paid")
    if "die" in globals():
        os.kill(os.getpid(), signal.SIGKILL)

def agent(**flags):
    model = ScriptedModel(lambda request: "Done." if request.messages[1:] else call("pay"))
    return AgentSpec(id="a", model=model, tools=[tool(pay, **flags)])
"""


@pytest.fixture
def spawn(url, start_python):
    return lambda program, lease=30: start_python(PRELUDE + textwrap.dedent(program), url, lease)


def race(spawn, program, racers):
    """What they print, once all have connected and are let go together."""
    children = [spawn("storage.list_runs(); print(); input()\n" + program) for _ in range(racers)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    return [word for child in children for word in child.communicate()[0].split()]


def test_of_racing_resumes_exactly_one_proceeds(spawn):
    spawn(
        "run_agent(agent(needs_approval=True), 'Go.', storage=storage, run_id='r').result.wait()"
    ).wait()
    with_approval = """
decisions = {call.call_id: Approve() for call in storage.get_run("r").pending}
handle = resume_agent(agent(needs_approval=True), "r", storage=storage, decisions=decisions)
result = handle.result.wait()
print(result.error.tag if result.error else result.status)
"""
    said = race(spawn, with_approval, 4)
    assert sorted(said) == ["ResumeError"] * 3 + ["paid", "success"]


def test_racing_updates_of_a_state_lose_none(spawn):
    program = """
import anyio
from drover_effect import StoredState

async def count():
    states = storage.ports.states
    while True:
        old = await states.read("c")
        new = StoredState(os.urandom(8).hex(), old.version + 1, b"0")
        if await states.swap("c", old, new):
            return print(new.version)

for _ in range(40):
    anyio.run(count)
"""
    assert sorted(map(int, race(spawn, program, 3))) == list(range(1, 121))


def test_a_killed_run_can_be_resumed_once_its_lease_has_lapsed(spawn, url):
    start = "die = 1; run_agent(agent(), 'Go.', storage=storage, run_id='r').result.wait()"
    assert spawn(start, lease=3).communicate()[0] == "paid\n"
    with PostgresStorage(url) as storage:
        while storage.get_run("r").status == "running":
            time.sleep(0.1)
    resume = """
        [cut] = resume_agent(agent(), "r", storage=storage).result.wait().pending
        handle = resume_agent(agent(), "r", storage=storage, decisions={cut.call_id: Completed(1)})
        print(cut.kind, handle.result.wait().output)
    """
    assert spawn(resume).communicate() == ("unknown_outcome Done.\n", "")


def test_a_process_frozen_in_a_transaction_loses_its_locks(spawn, url):
    frozen = spawn(
        """
        import anyio
        attempts = []

        async def freeze(sql):  # Not confined, so it has locked everything.
            attempts.append(await sql.all("SELECT count(*) FROM runs"))
            if len(attempts) == 1:
                print("locked")
                signal.raise_signal(signal.SIGSTOP)  # With os.kill, this thread could run on.
            return await sql.all("SELECT count(*) FROM runs")

        print(anyio.run(storage.ports.store._database.write, freeze), len(attempts) > 1)
        """,
        lease=1.5,
    )
    assert frozen.stdout.readline() == "locked\n"
    with PostgresStorage(url) as storage:
        anyio.run(admitted, storage.ports)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.communicate()[0] == "[(1,)] True\n"


def test_a_fork_disturbs_neither_side_and_an_unclosed_storage_exits_quietly(spawn):
    program = """
        def runs(count):
            return [run_agent(agent(), "Go.", storage=storage) for _ in range(count)]

        runs(1)[0].result.wait()
        under_way = runs(20)
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            under_way = runs(5)
        assert all(handle.result.wait().output == "Done." for handle in under_way)
        if child:
            print(len(storage.list_runs().runs), storage.verify().problems)
    """
    out, errors = spawn(program).communicate()
    assert (out.splitlines()[-1], errors) == ("26 []", "")
