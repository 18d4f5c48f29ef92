"""One SQLite file among processes, forks, threads and loops."""

import contextlib
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from stored_agents import answer, stepper

from drover import SqliteStorage, resume_agent, run_agent


def is_sound(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_many_processes_create_one_file_at_once(spawn, path):
    child = spawn("""
        assert answer(MemoryStorage(), stepper(1)).status == "success"  # Pay for imports once.
        for file in range(3):
            wait, go = os.pipe()
            for n in range(10):
                if not os.fork():
                    os.close(go)
                    os.read(wait, 1)
                    with SqliteStorage(f"{path}{file}", busy_timeout=60) as storage:
                        if n % 2:
                            storage.list_runs()
                        answer(storage, stepper(3)).unwrap()
                    os._exit(0)
            os.close(go)
            assert not any([os.wait()[1] for _ in range(10)])
    """)
    assert child.communicate() == ("", "")
    for file in range(3):
        with SqliteStorage(f"{path}{file}") as storage:
            assert [run.status for run in storage.list_runs().runs] == ["success"] * 10
        assert is_sound(storage.path)


def test_two_storages_on_one_file_see_each_others_claims(sqlite, path, spawn):
    alias, inside = path.with_name("alias.db"), threading.Event()
    alias.symlink_to(path)

    async def wait(n):
        inside.set()
        await anyio.sleep_forever()

    handle = run_agent(stepper(1, wait), "go", storage=sqlite, run_id="r")
    assert inside.wait(30)
    with SqliteStorage(alias) as other:
        answer(other)
        assert resume_agent(stepper(1), "r", storage=other).result.wait().error.tag == "ResumeError"
    # Closing a descriptor must not have dropped the first storage's lock.
    assert spawn("print(SqliteStorage(path).get_run('r').status)").communicate()[0] == "running\n"
    with other:
        assert other.cancel_run("r").status == handle.result.wait().status == "cancelled"


def test_parent_and_child_both_go_on_after_a_fork_while_busy(spawn, path):
    child = spawn("""
        import faulthandler, threading
        faulthandler.dump_traceback_later(40, exit=True)
        storages = [make() for make in [MemoryStorage, lambda: SqliteStorage(path)] * 2]
        stop = threading.Event()
        def work(storage):
            while not stop.is_set():
                storage.get_run(answer(storage, stepper(2)).run_id).output.upper()
                storage.list_runs()
        threads = [threading.Thread(target=work, args=[storage]) for storage in storages]
        for storage, thread in zip(storages, threads):
            storage.get_run(answer(storage, stepper(2)).run_id)
            thread.start()
        for n in range(12):
            if not (pid := os.fork()):
                import signal
                signal.alarm(30)
                for storage in storages[:2]:
                    answer(storage, stepper(2), run_id=f"child{n}").unwrap()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
            assert storages[1].get_run(f"child{n}").status == "success"
        stop.set()
        [thread.join() for thread in threads]
        assert not storages[1].list_runs(["running", "paused", "error"]).runs
    """)
    assert child.communicate() == ("", "")
    assert is_sound(path)


def test_a_forked_child_does_not_keep_its_dead_parents_claim(spawn, sqlite):
    parent = spawn("""
        async def fork_and_die(n):
            if os.fork():
                await crash(1)
            print("forked")
            sys.stdin.read()
            os._exit(0)
        answer(SqliteStorage(path), stepper(1, fork_and_die), run_id="r")
    """)
    assert parent.stdout.readline() == "forked\n"
    parent.wait()
    assert sqlite.get_run("r").status == "paused"


@pytest.mark.parametrize("ending", ["kept = use()", "use()", "use(); import gc; gc.collect()"])
def test_a_storage_never_closed_exits_quietly_and_leaves_one_whole_file(ending, spawn, path):
    child = spawn(f"""
        def use():
            storage = SqliteStorage(path)
            storage.delete_conversation("none")
            storage.list_runs()
            return storage
        answer(SqliteStorage(path))
        {ending}
    """)
    assert child.communicate() == ("", "") and child.returncode == 0
    assert sorted(file.name for file in path.parent.iterdir()) == ["runs.db", "runs.db-owners"]


def test_a_collected_storage_leaks_no_thread_or_descriptor(spawn):
    child = spawn("""
        import gc, threading, time
        def held():
            return threading.active_count(), len(os.listdir("/dev/fd"))
        MemoryStorage().list_runs()
        answer(None)
        before = held()
        for n in range(10):
            storage = SqliteStorage(path)
            storage.get_run(answer(storage).run_id)
        del storage
        deadline = time.monotonic() + 30
        while held() != before:
            assert time.monotonic() < deadline, (before, held(), threading.enumerate())
            gc.collect()
            time.sleep(0.02)
        assert not os.path.exists(path + "-wal")
    """)
    assert child.communicate() == ("", "")


def test_one_storage_serves_threads_and_loops_even_while_it_is_being_closed(storage):
    async def use():
        for _ in range(5):
            result = await run_agent(stepper(2), "go", storage=storage).result
            assert (await storage.aio.get_run(result.run_id)).output == "done"

    def block():
        for _ in range(5):
            assert storage.get_run(answer(storage, stepper(2)).run_id).output == "done"
            storage.close()

    with ThreadPoolExecutor(6) as pool:
        work = [pool.submit(anyio.run, use, backend=name) for name in ["asyncio", "trio"] * 2]
        for future in [*work, pool.submit(block), pool.submit(block)]:
            future.result()
    assert len(storage.list_runs("success").runs) == 30


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has locks that survive this.")
def test_a_process_that_reads_its_own_files_keeps_its_claims_and_its_later_runs(spawn, path):
    worker = spawn("""
        import glob
        storage = SqliteStorage(path)

        async def read_the_folder(n):
            for name in glob.glob(path + "*"):
                open(name, "rb").close()
            print("read")
            sys.stdin.readline()

        answer(storage, stepper(1, read_the_folder), run_id="r")
        os.kill(os.getpid(), 9)
    """)
    assert worker.stdout.readline() == "read\n"
    with SqliteStorage(path) as visitor:
        assert visitor.get_run("r").status == "running"
    worker.communicate("\n")
    with SqliteStorage(path) as visitor:
        assert visitor.get_run("r").status == "success"
