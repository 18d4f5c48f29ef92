"""A program that a test ends in some way: `python stored_program.py FOLDER FUNCTION ARGUMENTS`."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import anyio

from drover import AgentSpec, Approve, SqliteStorage, resume_agent, run_agent, tool
from drover.testing import ScriptedModel, call


def payer(folder, meanwhile=lambda: None, **flags):
    def pay():
        meanwhile()
        with open(folder / "paid", "a") as paid:
            paid.write("once\n")
        return "paid"

    async def pay_async():
        return await anyio.to_thread.run_sync(pay)

    def reply(request):
        return call("pay") if len(request.messages) == 1 else "Done."

    function = pay_async if flags.pop("is_async", False) else pay
    return AgentSpec(
        id="a", model=ScriptedModel(reply), tools=[tool(function, name="pay", **flags)]
    )


def end_during_a_call(folder, storage, how, place, kind):
    started = threading.Event()

    def meanwhile():
        started.set()
        if how == "ctrl-c":
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
        while not (handles and handles[0]._launch.control._requests):  # A pause has no public sign.
            time.sleep(0.005)

    def begin():
        spec = payer(folder, meanwhile, is_async=kind == "async")
        handles.append(run_agent(spec, "Go.", storage=storage, run_id="r"))
        return handles[0]

    async def main():
        handle = begin()
        await (handle.result if how == "ctrl-c" else anyio.to_thread.run_sync(started.wait))

    handles = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if place == "asyncio":
        asyncio.run(main())
    elif place == "trio":
        import trio

        trio.run(main)
    else:
        handle = begin()
        handle.result.wait() if how == "ctrl-c" else started.wait()


def race(folder, storage):
    spec = payer(folder, needs_approval=True)
    decisions = {storage.get_run("r").pending[0].call_id: Approve()}
    storage.close()
    forking = multiprocessing.get_context("fork")
    ready = forking.Barrier(8)

    def resume():
        storage.get_run("r")
        ready.wait(60)
        result = resume_agent(spec, "r", storage=storage, decisions=decisions).result.wait()
        os.write(1, f"{result.output or result.error.tag}\n".encode())

    racers = [forking.Process(target=resume) for _ in range(8)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()


def die_and_leave_a_child(folder, storage, method):
    started = threading.Event()
    run_agent(
        payer(folder, lambda: (started.set(), time.sleep(60))), "Go.", storage=storage, run_id="r"
    )
    started.wait()
    if method == "spawn":
        os.posix_spawn(
            sys.executable, [sys.executable, "-c", "input(); print('alive')"], os.environ
        )
    elif not os.fork():
        os.write(1, f"{storage.get_run('r').status}\n".encode())
        input()
        os.write(1, b"alive\n")
        os._exit(0)
    else:
        time.sleep(60)  # Until the test kills it.
    os.write(1, b"running\n")
    time.sleep(60)


if __name__ == "__main__":
    folder, program, *arguments = sys.argv[1:]
    globals()[program](Path(folder), SqliteStorage(Path(folder, "runs.db")), *arguments)
