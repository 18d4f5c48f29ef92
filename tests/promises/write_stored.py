"""Writes `stored/VERSION`: a SQLite file, a PostgreSQL dump and a Durable Object's backup.

Run it once for each release that changes what is stored: python tests/promises/write_stored.py
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from stored_shop import CLERK, FORGETFUL, LEAD, TYPED, Till, hosted, options, reading

from drover import Approve, Media, PostgresStorage, SqliteStorage, resume_agent, run_agent

ROOT = Path(__file__).parents[2]
PHOTO = Media("image/png", url="https://example.com/kettle.png")


def fill_and_die(storage):
    till = Till(hangs=True)
    shared = options(storage, till)

    def start(name, spec, input, **more):
        return run_agent(spec, input, **shared | {"run_id": name, "conversation_id": name} | more)

    def approve(paused):
        return {item.call_id: Approve() for item in paused.pending}

    start("typed", TYPED, "Grüße\0", attachments=[PHOTO], meta={"ticket": 7}).result.wait().unwrap()
    start("programs", CLERK, "program mend").result.wait().unwrap()
    paused = start("approved", LEAD, "clerk:refund").result.wait()
    resume_agent(LEAD, "approved", decisions=approve(paused), **shared).result.wait().unwrap()
    start("cancelled", CLERK, "refund").result.wait()
    storage.cancel_run("cancelled")
    for n in range(3):
        start(f"long-{n}", FORGETFUL, "word " * 600, conversation_id="long").result.wait().unwrap()
    # Enough entries for a checkpoint, which the next run writes.
    for n in range(34):
        start(f"chat-{n}", CLERK, str(n), conversation_id="chat").result.wait().unwrap()

    start("paused", CLERK, "refund").result.wait()
    start("paused-below", LEAD, "clerk:refund").result.wait()
    start("crashed-paying", CLERK, "pay")
    start("crashed-shipping", CLERK, "ship")
    start("crashed-below", LEAD, "clerk:ship")

    with hosted(storage, till) as client:

        def submit(conversation, input):
            return client.submit(
                "clerk", input, conversation_id=conversation, idempotency_key=input
            )

        paused = submit("settled", "refund").result.wait()
        client.resume(paused.run_id, approve(paused)).result.wait().unwrap()
        submit("held", "refund").result.wait()
        submit("line", "ship")
        submit("line", "next")
        while len(till.effects) < 4:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)


def open_storage(db):
    return PostgresStorage(db, lease=2) if db.startswith("postgresql:") else SqliteStorage(db)


def write(db, readings):
    assert subprocess.run([sys.executable, __file__, db]).returncode == -signal.SIGKILL
    with open_storage(db) as storage:
        while storage.list_runs("running").runs:  # Until the leases lapse.
            time.sleep(0.1)
        readings.write_text(json.dumps(reading(storage), indent=1) + "\n")


def write_sqlite(folder):
    write(str(file := folder / "runs.sqlite"), folder / "sqlite.json")
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for beside in folder.glob("runs.sqlite-*"):
        beside.unlink()


def write_postgres(folder):
    from postgres_servers import Cluster, program

    with Cluster() as cluster:
        write(url := cluster.new_database(), folder / "postgres.json")
        flags = ["--format=custom", "--schema=drover", f"--file={folder / 'runs.dump'}"]
        subprocess.run([program("pg_dump"), *flags, url], check=True)


def write_workerd(folder):
    """One conversation's backup, which tests/cloudflare/test_workerd_backups.py restores."""
    from shop_floor import TOKEN, Talk, open_shop
    from workerd_server import Workerd

    with tempfile.TemporaryDirectory() as bundle:
        server = open_shop(lambda target, **more: Workerd(target, Path(bundle), **more).start())
        try:
            talk = Talk(server)
            talk.finish(talk.submit("add 5; task pay a"))
            talk.finish(talk.submit("refund b", "2"))
            backup = talk.ask("GET", f"{talk.path}/backup?tenant=acme", TOKEN).raise_for_status()
        finally:
            server.kill()
    (folder / "workerd.json").write_text(f"{backup.text}\n")


def main():
    sys.path += [str(ROOT / "scripts"), str(ROOT / "tests" / "cloudflare")]
    folder = Path(__file__).with_name("stored") / version("drover-agents")
    folder.mkdir(parents=True)  # Refuses to replace what a release wrote.
    write_sqlite(folder)
    write_postgres(folder)
    write_workerd(folder)


if __name__ == "__main__":
    if sys.argv[1:]:
        fill_and_die(open_storage(sys.argv[1]))
    else:
        main()
