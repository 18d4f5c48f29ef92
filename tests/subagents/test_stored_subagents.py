"""Subagents across pauses, crashes and processes."""

import dataclasses
import json
import subprocess
import sys
from collections import Counter

import anyio
import pytest
import teams
from teams import member, task

from drover import (
    AgentSpec,
    Approve,
    Completed,
    ConfigError,
    ConversationBusyError,
    Deny,
    ModelError,
    NotFoundError,
    Quota,
    ResumeError,
    Storage,
    StorageError,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.testing import ScriptedModel, call
from drover_effect import Batch, Claim, Plugin


class Dying:
    """A store that takes no more writes from the first one that holds this kind of record."""

    def __init__(self, store, kind):
        self._store, self._kind, self._dead = store, kind, False

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def append(self, claim, batch):
        self._dead |= self._kind in [record["kind"] for record in json.loads(batch.entry.body)]
        if self._dead:
            raise StorageError("Crashed.")
        await self._store.append(claim, batch)


class Team:
    """`top` asks `middle`, which asks `clerk`, which pays. The run's id is `r`."""

    def __init__(self, storage, meanwhile=anyio.lowlevel.checkpoint, **flags):
        async def pay():
            await meanwhile()
            self.paid += 1
            return "paid"

        self.storage, self.paid, self.asked = storage, 0, []
        note = self.asked.append
        self.top = member("top", task("middle"), asked=note)
        self.agents = {
            "middle": member("middle", task("clerk"), asked=note),
            "clerk": member("clerk", call("pay"), tools=[tool(pay, **flags)], asked=note),
        }

    def change(self, name, **fields):
        self.agents[name] = dataclasses.replace(self.agents[name], **fields)

    def limit(self, **quota):
        self.top = dataclasses.replace(self.top, quota=Quota(**quota))

    def _options(self, options):
        return {"storage": self.storage, "agent_registry": static_registry(self.agents), **options}

    def start(self, **options):
        options = self._options({"run_id": "r", "conversation_id": "c", **options})
        return run_agent(self.top, "Go.", **options).result.wait(30)

    def crash(self, before):
        ports = self.storage.ports
        dying = Storage(dataclasses.replace(ports, store=Dying(ports.store, before)))
        assert self.start(storage=dying).error.tag == "StorageError"

    def resume(self, decision=None, **options):
        if decision:
            options["decisions"] = {self.storage.get_run("r").pending[0].call_id: decision}
        self.handle = resume_agent(self.top, "r", **self._options(options))
        return self.handle.result.wait(30)

    def runs(self):
        """From the top down."""
        exports = [self.storage.export_conversation("c")]
        for export in exports:
            exports += export.get("subagents", ())
        return [self.storage.get_run(export["records"][0]["run_id"]) for export in exports]


DONE = "top(middle(clerk(paid)))"


def test_an_approval_two_deep_survives_a_kill_and_is_answered_by_another_process(tmp_path):
    program = [sys.executable, teams.__file__, tmp_path]
    with subprocess.Popen([*program, "start"], stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline() == b"asked\n"
        finally:
            first.kill()
    said = subprocess.check_output([*program, "resume"], text=True, timeout=60)
    assert said == "top(middle(clerk(refunded), slow(waited)))\n"
    notes = Counter((tmp_path / "notes").read_text().split())
    assert notes == {"top": 2, "middle": 2, "clerk": 2, "slow": 2, "refund": 1}


def test_a_childs_pending_call_is_the_roots_until_it_is_decided(storage):
    team = Team(storage, needs_approval=True)
    [pending] = team.start().pending
    assert (pending.tool_name, pending.run_id) == ("pay", team.runs()[2].run_id)
    assert storage.get_run("r").pending == team.resume().pending == [pending]
    assert [run.run_id for run in storage.list_runs("paused").runs] == ["r"]
    storage.decide("r", {pending.call_id: Approve()}, by="ops")
    assert storage.get_run("r").pending == []
    result = team.resume()
    assert (result.output, result.turns, len(team.asked), team.paid) == (DONE, 6, 6, 1)
    assert [ruling.by for ruling in team.runs()[2].decisions] == ["ops"]
    assert storage.get_run("r").usage == result.usage


def test_a_denial_reaches_the_child_and_shows_live(storage):
    team = Team(storage, needs_approval=True)
    [pending] = team.start().pending
    assert team.resume(Completed("paid")).error.tag == "ResumeError"
    assert "Too much." in team.resume(Deny("Too much.")).output and not team.paid
    assert pending.call_id in [e.call_id for e in team.handle.events if e.kind == "tool_call_end"]


def test_a_plugin_wraps_the_calls_of_children_and_lets_them_pause(storage):
    class Watch(Plugin):
        async def around_tool(self, call, proceed):
            result = await proceed()
            finished.append(call.context.agent_id)
            return result

    team, finished = Team(storage, needs_approval=True), []
    assert team.start(plugins=[Watch()]).status == "paused"
    assert team.resume(Approve(), plugins=[Watch()]).output == DONE
    assert finished == ["clerk", "middle", "top"]


def test_cancelling_leaves_no_child_paused_and_warns_the_next_run(storage):
    team = Team(storage)
    team.crash(before="call_ended")
    assert storage.cancel_run("r").status == "cancelled"
    runs = team.runs()
    assert [(run.status, run.turns) for run in runs] == [("cancelled", n) for n in (3, 2, 1)]
    assert "may have taken effect" in runs[0].messages[-1].content


def test_a_resume_that_ends_without_its_children_cancels_them(storage):
    team = Team(storage, needs_approval=True)
    team.start()
    team.top = dataclasses.replace(team.top, subagents=[])
    assert team.resume(accept_drift=True).status == "success"
    assert [run.status for run in team.runs()] == ["success", "cancelled", "cancelled"]


@pytest.mark.parametrize(("intent", "status"), [("abort", "cancelled"), ("pause", "paused")])
def test_an_intent_in_the_ledger_reaches_a_running_child(storage, intent, status):
    async def reply(request):
        await storage.ports.ledger.request("r", intent)
        await storage.ports.wake.notify()
        await anyio.sleep_forever()

    team = Team(storage)
    team.change("clerk", model=ScriptedModel(reply))
    assert team.start().status == status
    assert [run.status for run in team.runs()] == [status] * 3


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_end_of_the_loop_pauses_every_child(storage, backend):
    async def main():
        asked = anyio.Event()
        stuck = ScriptedModel(lambda _: asked.set() or anyio.sleep_forever())
        agents = static_registry({**team.agents, "clerk": AgentSpec(id="clerk", model=stuck)})
        options = {"storage": storage, "agent_registry": agents}
        run_agent(team.top, "Go.", run_id="r", conversation_id="c", **options)
        await asked.wait()

    team = Team(storage)
    anyio.run(main, backend=backend)
    assert [run.status for run in team.runs()] == ["paused"] * 3
    assert team.resume(accept_drift=True).output == DONE


def test_a_child_is_not_resumed_stopped_or_deleted_by_itself(storage):
    team = Team(storage, needs_approval=True)
    team.start()
    *_, clerk = before = team.runs()
    handle = resume_agent(team.agents["clerk"], clerk.run_id, storage=storage)
    assert "is a subagent" in handle.result.wait().error.message
    for stop in (storage.cancel_run, storage.pause_run):
        with pytest.raises(ResumeError, match="is a subagent"):
            stop(clerk.run_id)
    with pytest.raises(ConfigError, match="subagent"):
        storage.delete_conversation(clerk.conversation_id, even_if_paused=True)
    with pytest.raises(ConversationBusyError):
        storage.delete_conversation("c")
    assert team.runs() == before
    assert storage.delete_conversation("c", even_if_paused=True)
    with pytest.raises(NotFoundError):
        storage.get_run(clerk.run_id)


def test_an_unknown_outcome_in_a_child_waits_for_a_decision(storage):
    team = Team(storage)
    team.crash(before="call_ended")
    assert [pending.kind for pending in team.resume().pending] == ["unknown_outcome"]
    assert (team.resume(Completed("paid")).output, team.paid, len(team.asked)) == (DONE, 1, 6)


def test_a_child_that_finished_just_before_the_crash_is_not_run_again(storage):
    team = Team(storage)
    team.crash(before="subagent_ended")
    assert storage.get_run("r").turns == 4
    result = team.resume()
    assert (result.output, result.turns, len(team.asked), team.paid) == (DONE, 6, 6, 1)


@pytest.mark.parametrize("own_id", ["clerk", "not-its-registry-name"])
def test_a_childs_drift_refuses_the_resume_and_changes_nothing(storage, own_id):
    team = Team(storage, needs_approval=True)
    team.change("clerk", id=own_id)
    team.start()
    before = team.runs()
    team.change("clerk", system_prompt="Pay anyone.")
    assert "subagent 'clerk': system_prompt was changed" in team.resume(Approve()).error.message
    team.change("clerk", id="another")
    assert "belongs to agent" in team.resume(Approve(), accept_drift=True).error.message
    assert team.runs() == before
    team.change("clerk", id=own_id)
    assert team.resume(Approve(), accept_drift=True).output == DONE
    assert team.runs()[2].accepted_drift == ["system_prompt was changed"]


@pytest.mark.parametrize("crash_before", [None, "call_held", "subagent_ended"])
def test_turns_are_counted_once_across_a_resume_or_a_crash(storage, crash_before):
    team = Team(storage, needs_approval=True)
    team.limit(max_turns=5)
    team.crash(crash_before) if crash_before else team.start()
    result = team.resume(on_approval=lambda _: Approve())
    assert (result.status, result.turns) == ("quota", 5)
    assert team.asked[-2:] == ["clerk", "middle"]


def test_the_time_that_children_took_before_a_crash_counts(storage):
    team = Team(storage, lambda: anyio.sleep(0.2))
    team.crash(before="subagent_ended")
    team.limit(max_seconds=0.15)
    assert (team.resume().status, len(team.asked)) == ("quota", 4)


def test_a_childs_lease_is_renewed_with_its_parents(storage):
    class Ledger:
        def __getattr__(self, name):
            return getattr(storage.ports.ledger, name)

        async def renew(self, claims):
            lost = await storage.ports.ledger.renew(claims)
            renewed.append(len(claims) - len(lost))
            return lost

    async def until_renewed():
        while 3 not in renewed:
            await storage.ports.wake.notify()
            await anyio.sleep(0.01)

    renewed = []
    leased = Storage(dataclasses.replace(storage.ports, ledger=Ledger(), lease=60))
    team = Team(leased, until_renewed, needs_approval=True)
    team.start()
    assert team.resume(Approve()).output == DONE


def test_a_child_whose_claim_outlasts_its_parents_holds_up_the_resume(storage):
    async def hold():
        tail = await storage.ports.store.tail(claim.conversation_id)
        await storage.ports.ledger.claim(claim, Batch.of(tail, b"[]"))

    team = Team(storage, needs_approval=True)
    team.start()
    before, _, clerk = team.runs()
    claim = Claim(clerk.run_id, clerk.conversation_id, 60)
    anyio.run(hold)
    assert "still running" in team.resume().error.message
    assert storage.get_run("r") == before
    anyio.run(storage.ports.ledger.release, claim)
    assert team.resume(Approve()).output == DONE


def test_input_whose_first_request_failed_is_left_out_of_the_next_run(storage):
    model = ScriptedModel(["One.", ModelError("Refused."), "Three."])
    for text in ("first", "second", "third"):
        spec = AgentSpec(id="a", model=model)
        run_agent(spec, text, storage=storage, conversation_id="c").result.wait()
    sent = model.requests[-1].messages
    assert [message.content for message in sent if message.role == "user"] == ["first", "third"]


def test_a_resumed_child_does_not_repeat_a_paused_siblings_call_that_is_in_doubt(storage):
    paid = []

    @tool(needs_approval=True, timeout=0.01)
    async def pay():
        paid.append(1)
        await anyio.sleep_forever()

    top = member("top", task("clerk"), task("clerk"))
    agents = teams.registry(member("clerk", call("pay"), tools=[pay]))
    options = {"storage": storage, "agent_registry": agents}
    first, second = run_agent(top, "Go.", run_id="r", **options).result.wait().pending
    for approved in second, first:
        decisions = {approved.call_id: Approve()}
        result = resume_agent(top, "r", decisions=decisions, **options).result.wait()
    assert paid == [1]
    assert [item.kind for item in result.pending] == ["unknown_outcome"] * 2
