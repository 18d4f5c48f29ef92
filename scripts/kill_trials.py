"""Kill real processes with SIGKILL in the middle of stored runs, and check what is left.

    python scripts/kill_trials.py [TRIALS] [--seed SEED]

Each trial is one run in a new SQLite file. Its process is killed one to three times, and a last
one settles it. The seed picks a probe (in a tool, the model, a statement or a commit) and a delay
after it, which may be none. Where a delayed kill lands also depends on the machine.
"""

import argparse
import asyncio
import json
import mmap
import os
import random
import select
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from drover import (
    AgentSpec,
    Approve,
    Completed,
    Deny,
    ModelError,
    NotFoundError,
    Rerun,
    RunContext,
    SqliteStorage,
    resume_agent,
    run_agent,
    tool,
)
from drover.testing import ScriptedModel, call

PLACES = ("commit", "statement", "tool", "model")
LIFE_SECONDS = 30
UNSTORED = ("assistant_delta", "error", "run_end")
REPLIES = [
    [call("pay", to="a")],
    [call("pay", to="b"), call("look", to="c"), call("pay_sync", to="d")],
    [call("refund", to="e"), call("refund", to="denied"), call("in_turn", to="f")],
    "Not JSON.",
    [call("look", to="g"), call("pay_sync", to="h")],
    {"paid": True},
]


class Life:
    """One process's share of a trial. Its notes and `shared` outlast it."""

    def __init__(self, folder, shared, target):
        self.folder, self.target = folder, target
        self.passed, self.inside = shared[: len(PLACES)], shared[len(PLACES) :]
        self.notes = os.open(folder / "notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.has_retried = False

    def note(self, *fields):
        os.write(self.notes, json.dumps(fields).encode() + b"\n")

    def probe(self, place):
        index = PLACES.index(place)
        self.passed[index] += 1
        if self.target and self.target[:2] == (place, self.passed[index]):
            if self.target[2]:
                os.write(self.alarm, b"!")
            else:
                os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def within(self, place):
        self.inside[PLACES.index(place)] += 1
        try:
            self.probe(place)
            yield
            self.probe(place)
        finally:
            self.inside[PLACES.index(place)] -= 1

    def act(self, to, context, idempotent=False):
        self.note("entered", to, idempotent)
        with self.within("tool"):
            self.note("effect", to, context.idempotency_key, idempotent)
        return f"did {to}"

    def watch_sqlite(self):
        class Watched(sqlite3.Connection):
            def execute(db, *arguments):
                if not db.in_transaction:
                    return super().execute(*arguments)
                with self.within("statement"):
                    return super().execute(*arguments)

            def __exit__(db, *error):
                with self.within("commit"):
                    return super().__exit__(*error)

        connect = sqlite3.connect
        sqlite3.connect = lambda *args, **options: connect(*args, **options, factory=Watched)

    async def settle(self):
        storage = SqliteStorage(self.folder / "runs.db")
        while True:
            try:
                run = await storage.aio.get_run("run")
            except NotFoundError:
                await self.attend(run_agent(SPEC, "Go.", run_id="run", storage=storage))
                continue
            if run.status != "paused":
                return
            decisions = {pending.call_id: self.decision(pending) for pending in run.pending}
            if len(decisions) > 1:
                call_id, decision = decisions.popitem()
                await storage.aio.decide("run", {call_id: decision}, by="operator")
                self.note("decided", call_id)
            await self.attend(resume_agent(SPEC, "run", storage=storage, decisions=decisions))

    async def attend(self, handle):
        async for event in handle.events:
            if event.kind not in UNSTORED:
                self.note("event", repr(event))
        result = await handle.result
        assert result.status in ("paused", "success"), result
        self.note("result", result.status)

    def decision(self, pending):
        to = pending.input["to"]
        if pending.kind == "approval":
            return Deny("No.") if to == "denied" else Approve()
        if any(effect[0] == to for effect in notes(self.folder, "effect")):
            return Completed(f"did {to}")
        return Rerun()


life: Life


async def pay(to: str, context: RunContext):
    await asyncio.sleep(0)
    return life.act(to, context)


def pay_sync(to: str, context: RunContext):
    return life.act(to, context)


async def look(to: str, context: RunContext):
    return life.act(to, context, idempotent=True)


def reply(request):
    with life.within("model"):
        turn = sum(message.role == "assistant" for message in request.messages)
        if turn == 1 and not life.has_retried:
            life.has_retried = True
            return ModelError("Busy.", retryable=True, retry_after=0)
        return REPLIES[turn]


SPEC = AgentSpec(
    id="payer",
    model=ScriptedModel(reply),
    output_type=dict,
    tools=[
        pay,
        pay_sync,
        tool(look, idempotent=True),
        tool(pay, name="refund", needs_approval=True),
        tool(pay, name="in_turn", sequential=True),
    ],
)


def notes(folder, kind):
    lines = (folder / "notes").read_text().splitlines()
    # A kill can tear a write that crosses a page, and the next note then shares its line.
    whole = [line[line.rfind('["') :] for line in lines if line.endswith("]")]
    return [fields for first, *fields in map(json.loads, whole) if first == kind]


def live(folder, shared, target):
    """Fork a process that works on the run. Gives where it was killed, or `None` if it was not."""
    global life
    alarm, alarm_end = os.pipe()
    if not (pid := os.fork()):
        try:
            signal.alarm(LIFE_SECONDS)
            life = Life(folder, shared, target)
            life.alarm = alarm_end
            life.watch_sqlite()
            asyncio.run(life.settle())
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(alarm_end)
    select.select([alarm], [], [], LIFE_SECONDS)
    if os.read(alarm, 1):
        deadline = time.perf_counter() + target[2]
        while time.perf_counter() < deadline:
            pass
        os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(alarm)
    assert code in (0, -signal.SIGKILL), f"a process ended with {code}"
    inside = [place for place, n in zip(PLACES, shared[len(PLACES) :], strict=True) if n]
    for index in range(len(PLACES), len(shared)):
        shared[index] = 0
    return [*inside, "elsewhere"][0] if code else None


def checked(folder):
    """Check a settled run against the notes. Gives it, and all that a kill must not change."""
    with SqliteStorage(folder / "runs.db") as storage:
        run = storage.get_run("run")
        records = storage.export_conversation(run.conversation_id)["records"]
    with closing(sqlite3.connect(folder / "runs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    stored = (repr(item.event) for item in run.events)
    assert all(event in stored for (event,) in notes(folder, "event")), "an event was lost"
    decided = {ruling.call_id for ruling in run.decisions if ruling.by}
    assert decided >= {call_id for (call_id,) in notes(folder, "decided")}, "a decision was lost"
    endings = [record for record in records if record.get("status", "paused") != "paused"]
    assert endings == records[-1:], "it did not settle exactly once"
    assert notes(folder, "result").count(["success"]) <= 1, "two processes settled it"
    target = {c.call_id: c.input["to"] for m in run.messages for c in getattr(m, "calls", ())}
    reruns = Counter(target[r.call_id] for r in run.decisions if r.verdict == "rerun")
    entered = Counter(to for to, idempotent in notes(folder, "entered") if not idempotent)
    assert all(n <= 1 + reruns[to] for to, n in entered.items()), "a tool ran again unasked"
    effects = notes(folder, "effect")
    once_per_key = {(to, key) for to, key, idempotent in effects if idempotent}
    done = [to for to, _ in once_per_key] + [to for to, _, idempotent in effects if not idempotent]
    assert sorted(done) == list("abcdefgh"), f"the effects were {sorted(done)}"
    said = [m.text if m.role == "assistant" else m.content for m in run.messages]
    return run, (run.status, run.output, run.turns, run.usage, said)


def trial(seed, probes, tally):
    """`probes` is how often an unkilled run passes each; without it, this is that run."""
    chance = random.Random(seed)
    shared = memoryview(mmap.mmap(-1, 2 * len(PLACES) * 8)).cast("q")
    with tempfile.TemporaryDirectory() as name:
        folder, kills = Path(name), 0
        wanted = chance.randint(1, 3) if probes else 0
        while kills < wanted:
            index = chance.randrange(len(PLACES))
            probe = chance.randint(shared[index] + 1, max(probes[index], shared[index] + 2))
            delay = chance.choice([0, chance.uniform(0, 0.0003), chance.uniform(0, 0.002)])
            if place := live(folder, shared, (PLACES[index], probe, delay)):
                tally[f"kills {'in a resume' if kills else 'in the first process'}: {place}"] += 1
                kills += 1
            elif kills:
                break
            else:  # The run outran its kill, so this was no trial.
                return trial(chance.random(), probes, tally)
        live(folder, shared, None)
        run, outcome = checked(folder)
    tally["kills"] += kills
    tally.update(f"decisions: {ruling.verdict}" for ruling in run.decisions)
    return outcome, list(shared[: len(PLACES)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", nargs="?", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # drover's threads survive one.
    run_agent(AgentSpec(id="warm", model=ScriptedModel("Hi.")), "Hi.").result.wait()
    started, tally, failures = time.monotonic(), Counter(), 0
    expected, probes = trial(0, None, Counter())
    for seed in range(options.seed, options.seed + options.trials):
        try:
            outcome, _ = trial(seed, probes, tally)
            assert outcome == expected, f"the result was {outcome}"
        except Exception as error:
            failures += 1
            print(f"Seed {seed} failed: {error!r}", flush=True)
    print(f"{options.trials} trials, {failures} failed, in {time.monotonic() - started:.0f} s")
    for name, count in sorted(tally.items()):
        print(f"{count:7} {name}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
