"""Ctrl-C, exit, fork and notebooks, in real processes that must leave stderr clean."""

import subprocess
import sys
import textwrap

import pytest
from jupyter_client.manager import KernelManager

PRELUDE = """
import asyncio, os, sys, threading
import anyio
from drover import AgentSpec, run_agent
from drover.testing import ScriptedModel, call

started = threading.Event()

async def stall():
    try:
        started.set()
        await anyio.sleep_forever()
    finally:
        print("cleaned", flush=True)

def stuck():
    started.set()
    threading.Event().wait()

def quick():
    return "quick"

def start(*names):
    model = ScriptedModel([[call(name) for name in names], "ok"])
    return run_agent(AgentSpec(id="a", model=model, tools=[stall, stuck, quick]), "go")

def interrupt_once_blocked():
    import signal, time
    main = threading.main_thread().ident
    def watch():
        started.wait()
        while sys._current_frames()[main].f_code.co_name not in ("block", "select", "run"):
            time.sleep(0.005)
        time.sleep(0.02)
        signal.pthread_kill(main, signal.SIGINT)
    threading.Thread(target=watch, daemon=True).start()
"""

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals or fork")


def python(code):
    # Python 3.12 warns of any fork in a process that has threads.
    flags = ["-X", "dev", "-W", "error", "-W", "ignore:This process:DeprecationWarning"]
    source = PRELUDE + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, *flags, "-c", source],
        capture_output=True,
        text=True,
        timeout=30,
    )
    # A busy machine makes asyncio's debug mode report slow steps.
    noise = [line for line in done.stderr.splitlines() if not line.startswith("Executing <")]
    assert (done.returncode, "\n".join(noise)) == (0, "")
    return done.stdout.split()


def test_exit_stops_unfinished_runs_and_waits_for_no_thread():
    code = """
        start("quick").result.wait()
        for name in ("stall", "stuck"):
            started.clear()
            start(name)
            started.wait()
        start("quick")
    """
    assert python(code) == ["cleaned"]


def test_the_end_of_each_loop_stops_its_runs():
    code = """
        import trio

        async def main():
            print((await start("quick").result).status)
            handles = []
            for name in ("stall", "stuck"):
                started.clear()
                handles.append(start(name))
                while not started.is_set():
                    await anyio.sleep(0.001)
            return [*handles, start("quick")]

        for run in (lambda: asyncio.run(main()), lambda: trio.run(main)) * 2:
            print(*{handle.result.wait(0).status for handle in run()})
    """
    assert python(code) == ["success", "cleaned", "cancelled"] * 4


@posix
def test_ctrl_c_stops_the_run_before_it_is_raised():
    code = """
        import signal, trio
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def launch():
            global handle
            started.clear()
            handle = start("stall")
            interrupt_once_blocked()
            return handle

        async def blocking():
            with launch():
                list(handle.events)

        async def awaiting():
            await launch().result

        for read in (
            lambda: launch().result.wait(),
            lambda: list(launch().events),
            lambda: asyncio.run(awaiting()),
            lambda: asyncio.run(blocking()),
            lambda: trio.run(blocking),
        ):
            try:
                read()
            except KeyboardInterrupt:
                print(handle.result.wait(0).status, flush=True)
    """
    assert python(code) == ["cleaned", "cancelled"] * 5


@posix
def test_a_forked_child_runs_agents_and_leaves_its_parents_alone():
    code = """
        import gc
        start("quick").result.wait()
        inherited = start("stall", "quick")
        next(event for event in inherited.events if event.kind == "tool_call_end")
        started.wait()
        if not (child := os.fork()):
            print(inherited.result.wait(5).status, start("quick").result.wait(20).status)
            del inherited
            gc.collect()
            sys.exit()
        print(os.waitpid(child, 0)[1], inherited.result.done(), start("quick").result.wait().status)
    """
    assert python(code) == ["cancelled", "success", "0", "False", "success", "cleaned"]


@posix
def test_a_notebook_can_mix_blocking_and_async_reads_across_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    kernel = KernelManager(connection_file=str(tmp_path / "kernel.json"), ip="127.0.0.1")
    kernel.start_kernel()
    client = kernel.client()

    def cell(code):
        reply = client.execute_interactive(code, timeout=30, output_hook=lambda message: None)
        return reply["content"].get("ename", "ok")

    try:
        client.start_channels()
        client.wait_for_ready(60)
        assert cell(PRELUDE) == "ok"
        assert cell("first, second = start('quick'), start('stall')") == "ok"
        assert cell("assert first.result.wait().output == 'ok'") == "ok"
        assert cell("assert [e async for e in first.events] == list(first.events)") == "ok"
        assert cell("h = start('quick'); await asyncio.sleep(0); list(h.events)") == "ok"
        assert cell("assert (await start('quick').result).output == 'ok'") == "ok"
        assert cell("interrupt_once_blocked(); second.result.wait()") == "KeyboardInterrupt"
        assert cell("assert second.result.wait(0).status == 'cancelled'") == "ok"
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
