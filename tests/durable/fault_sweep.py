"""A fault before and after every durable write, on any storage: `sweep(make_storage, name)`."""

import json
import uuid
from collections import Counter
from dataclasses import dataclass, field, replace

import anyio

from drover import (
    AgentSpec,
    Approve,
    Compaction,
    Completed,
    Deny,
    ModelError,
    NotFoundError,
    Rerun,
    RunContext,
    Storage,
    StorageError,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.testing import ScriptedModel, call
from drover_effect import Batch, ModelResponse, StoragePorts, Text

WRITES = ("start", "claim", "append", "request")
UNSTORED = ("assistant_delta", "thinking_delta", "error", "run_end")


class _Wrapped:
    def __init__(self, port, around, names):
        self._port, self._around, self._names = port, around, names

    def __getattr__(self, name):
        method = getattr(self._port, name)
        if name not in self._names:
            return method
        return lambda *args: self._around(lambda: method(*args), records_in(args[-1]))


def wrapped(storage, around, names=WRITES):
    """The same storage, with `await around(proceed, records)` in place of each named method."""
    ports = storage.ports
    store, ledger = (_Wrapped(port, around, names) for port in (ports.store, ports.ledger))
    return Storage(StoragePorts(store, ledger, ports.wake, ports.states, ports.lease))


def records_in(batch):
    return json.loads(batch.entry.body) if isinstance(batch, Batch) else []


@dataclass(frozen=True)
class Scenario:
    """A reply for each turn. `first` is what happens the first time that a turn is asked for.

    `below` has the replies of each subagent, by its prompt.
    """

    replies: list
    status: str = "success"
    first: dict = field(default_factory=dict)
    output_type: type = str
    below: dict = field(default_factory=dict)
    compacts: bool = False


def _calls(*texts):
    return [call(name, to=to) for name, to in map(str.split, texts)]


def _task(prompt):
    return call("task", agent_type="a", prompt=prompt)


SCENARIOS = {
    "parallel calls": Scenario([_calls("pay a", "look b", "pay_sync c"), _calls("pay d"), "Done."]),
    "approvals": Scenario([_calls("refund a", "pay b", "refund denied", "in_turn c"), "Done."]),
    "model retries": Scenario([_calls("pay a"), "Done."], first={0: "fail", 1: "fail"}),
    "output retries": Scenario(["Soon.", _calls("pay a"), "Later.", {"n": 1}], output_type=dict),
    "pause": Scenario([_calls("pay pause", "in_turn b"), "Done."], first={1: "pause"}),
    "abort": Scenario([_calls("pay a"), _calls("pay abort", "in_turn never")], "cancelled"),
    "cancel": Scenario([_calls("pay a"), _calls("refund cancel")], "cancelled"),
    "failure": Scenario([_calls("pay a"), ModelError("No credit.")], "error"),
}
LONG_SCENARIOS = {
    "parallel subagents": Scenario(
        [[_task("x"), _task("y")], "Done."],
        below={"x": [_calls("pay a"), "Paid."], "y": [_calls("pay b"), ModelError("No credit.")]},
    ),
    "approvals two deep": Scenario(
        [_task("x"), "Done."],
        below={"x": [_task("y"), "Passed on."], "y": [_calls("refund a", "refund denied"), "Ok."]},
    ),
    "pause in a subagent": Scenario(
        [_task("x"), "Done."], below={"x": [_calls("pay pause", "in_turn b"), "Paid."]}
    ),
    "cancel two deep": Scenario(
        [_task("x")], "cancelled", below={"x": [_task("y")], "y": [_calls("refund cancel")]}
    ),
    "compaction": Scenario([*(_calls(f"pay {to}") for to in "abcd"), "Done."], compacts=True),
}
SMALL = Compaction(context_tokens=400, keep_tokens=0, instructions="Summarise.")


class Trial:
    """One run, the world that its tools change, and an operator who tells the truth about that."""

    def __init__(self, storage, scenario, faults):
        self.storage = wrapped(storage, self._write)
        self.scenario, self.faults, self.first = scenario, faults, dict(scenario.first)
        self.run_id = uuid.uuid4().hex
        self.writes = 0
        self.permits = Counter()  # Confirmed starts that no tool has used yet.
        self.effects, self.seen, self.wrongs = [], [], []
        self.wants_cancel = False

    async def _write(self, proceed, records):
        side = self.faults.get(self.writes)
        self.writes += 1
        if side != "before":
            await proceed()
        if side:
            raise StorageError("Injected.")
        self.permits.update(r["call_id"] for r in records if r["kind"] == "call_started")

    def _act(self, to, context, idempotent=False):
        self.permits[context.call_id] -= 1
        if self.permits[context.call_id] < 0:
            self.wrongs.append(f"{to} started on an unconfirmed write")
        effect = (to, context.idempotency_key)
        if not (idempotent and effect in self.effects):
            self.effects.append(effect)
        return f"did {to}"

    async def _reply(self, request):
        if request.system_prompt == SMALL.instructions:
            return "Paid some."
        if self.scenario.compacts:  # A summary hides the turns before it.
            reply = self.scenario.replies[len(self.effects)]
            aloud = Text("Thinking aloud. " * 60)
            return reply if isinstance(reply, str) else ModelResponse([aloud, *reply])
        turn = sum(message.role == "assistant" for message in request.messages)
        match self.first.pop(turn, None):
            case "fail":
                raise ModelError("Busy.", retryable=True, retry_after=0)
            case "pause":
                self.handle.pause()
                await anyio.sleep_forever()
        return self.scenario.below.get(request.messages[0].content, self.scenario.replies)[turn]

    def _spec(self):
        async def pay(to: str, context: RunContext):
            done = self._act(to, context)
            if to == "pause":
                self.handle.pause()
            elif to == "abort":
                self.wants_cancel = True
                self.handle.abort()
                await anyio.sleep_forever()
            return done

        def pay_sync(to: str, context: RunContext):
            return self._act(to, context)

        async def look(to: str, context: RunContext):
            return self._act(to, context, idempotent=True)

        tools = [
            pay,
            pay_sync,
            tool(look, idempotent=True),
            tool(pay, name="refund", needs_approval=True),
            tool(pay, name="in_turn", sequential=True),
        ]
        model = ScriptedModel(self._reply)
        spec = AgentSpec(id="a", model=model, tools=tools, output_type=self.scenario.output_type)
        if self.scenario.below:
            spec = replace(spec, subagents=["a"])
        return replace(spec, compaction=SMALL) if self.scenario.compacts else spec

    def _options(self, spec):
        return {"storage": self.storage, "agent_registry": static_registry({"a": spec})}

    def _decision(self, pending):
        to = pending.input["to"]
        if pending.kind == "approval":
            return Deny("No.") if to == "denied" else Approve()
        return Completed(f"did {to}") if (to, pending.call_id) in self.effects else Rerun()

    async def _attend(self, handle):
        self.handle = handle
        self.seen += [event async for event in handle.events if event.kind not in UNSTORED]
        result = await handle.result
        assert result.status in ("paused", self.scenario.status) or "Injected" in str(result.error)
        return result

    async def _move_on(self, spec, run):
        """Decide one call by `decide`, and the next with the resume, so that both are swept."""
        if self.wants_cancel or any(p.input["to"] == "cancel" for p in run.pending):
            self.wants_cancel = True
            await self.storage.aio.cancel_run(self.run_id)
            return
        decisions = [{p.call_id: self._decision(p)} for p in run.pending]
        if len(decisions) > 1 or (decisions and self.writes % 2):
            await self.storage.aio.decide(self.run_id, decisions.pop(), by="operator")
        given = decisions[0] if decisions else None
        await self._attend(resume_agent(spec, self.run_id, decisions=given, **self._options(spec)))

    async def settle(self):
        """Take the run to its end, check it, and give all that a fault must not change."""
        spec = self._spec()
        for _ in range(12):
            try:
                run = await self.storage.aio.get_run(self.run_id)
                if run.status != "paused":
                    break
                await self._move_on(spec, run)
            except NotFoundError:
                await self._attend(
                    run_agent(spec, "Go.", run_id=self.run_id, **self._options(spec))
                )
            except StorageError as error:
                assert "Injected" in str(error)
        assert run.status == self.scenario.status, run
        assert not self.wrongs, self.wrongs
        export = await self.storage.aio.export_conversation(run.conversation_id)
        return await self._checked(export), sorted(to for to, _ in self.effects)

    async def _checked(self, export):
        """What a run and its subagents came to. Each has settled once, and lost no event."""
        records = export["records"]
        run = await self.storage.aio.get_run(records[0]["run_id"])
        stored = iter(item.event for item in run.events)
        seen = [event for event in self.seen if event.run_id == run.run_id]
        assert all(event in stored for event in seen), "an event was seen, and then lost"
        ends = [r for r in records if r["kind"] == "run_ended" and r["status"] != "paused"]
        assert ends == records[-1:]
        summaries = [r["summary"] for r in records if r["kind"] == "compacted"]
        assert any(summaries) == self.scenario.compacts
        said = [
            (m.text, [(c.name, c.input) for c in m.calls]) if m.role == "assistant" else m.content
            for m in run.messages
        ]
        below = [await self._checked(child) for child in export.get("subagents", ())]
        return run.output, run.error, run.turns, run.usage, said, summaries, sorted(below, key=str)


async def sweep(make_storage, name, reach=1000):
    """Try each fault, alone and with a second in the `reach` writes after it. Gives the count."""
    scenario, points = (SCENARIOS | LONG_SCENARIOS)[name], 0
    with make_storage() as storage:
        expected = await Trial(storage, scenario, {}).settle()
        assert len(set(expected[-1])) == len(expected[-1])

        async def each_fault(earlier, writes):
            nonlocal points
            for write in writes:
                for side in ("before", "after"):
                    trial = Trial(storage, scenario, {**earlier, write: side})
                    try:
                        assert (found := await trial.settle()) == expected, (found, expected)
                    except AssertionError as error:
                        error.add_note(f"In {name!r}, with faults at {trial.faults}")
                        raise
                    if trial.writes <= write:
                        return
                    points += 1
                    if not earlier:
                        await each_fault(trial.faults, range(write + 1, write + 1 + reach))

        await each_fault({}, range(1000))
    return points
