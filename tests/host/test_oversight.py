"""What the inspector asks of a host: overviews, decisions, the audit trail and its pages."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from assembled import client_of, host_on, run
from fastapi import FastAPI

from drover import AgentSpec, Approve, Deny, MemoryStorage, resume_agent, run_agent
from drover.client import ApiError
from drover.host import views
from drover.testing import ScriptedModel, call


def trail(reader, run_id=None):
    return [(one.action, one.by) for one in reversed(reader.list_actions(run_id).actions)]


def refusal(operation, *arguments, **options):
    with pytest.raises(ApiError) as raised:
        operation(*arguments, **options)
    return raised.value.tag


def paused_by_a_caller(served):
    model = ScriptedModel([call("refund", name="mine"), "Done."])
    spec = AgentSpec(id="own", model=model, tools=served.desk.tools)
    return spec, run_agent(spec, "x" * 300, storage=served.storage).result.wait()


def test_a_decision_requeues_a_hosted_run_and_the_trail_names_who_made_it(served):
    user, operator = served.client("one:ann:user"), served.client("one:bob:operator")
    paused = user.submit("desk", "refund A").result.wait()
    [listed] = operator.overview("paused").runs
    assert (listed.is_hosted, listed.input, listed.turns) == (True, "refund A", 1)
    assert (listed.pending, listed.usage) == (paused.pending, paused.usage)

    decisions = {paused.pending[0].call_id: Approve()}
    assert refusal(user.decide, paused.run_id, decisions) == "ForbiddenError"
    assert operator.decide(paused.run_id, decisions, on_behalf_of="cy").requeued
    assert user.attach(paused.run_id).result.wait().output == "Done: A"
    assert refusal(operator.decide, paused.run_id, decisions) == "ResumeError"
    assert trail(user, paused.run_id) == [("approve", "bob for cy"), ("resume", "bob for cy")]
    assert operator.list_actions().actions[-1].detail == "refund"


def test_a_decision_on_a_callers_run_waits_for_its_resume(served):
    admin, (spec, paused) = served.client(), paused_by_a_caller(served)
    [listed] = admin.overview(agent_id="own", limit=1).runs
    assert (listed.is_hosted, len(listed.input)) == (False, 200)
    assert not admin.decide(paused.run_id, {paused.pending[0].call_id: Deny()}).requeued
    stored = admin.get_run(paused.run_id)
    assert (stored.status, stored.pending, len(stored.input)) == ("paused", [], 300)

    changed, options = replace(spec, system_prompt="New."), {"storage": served.storage}
    assert resume_agent(changed, paused.run_id, **options).result.wait().status == "error"
    options |= {"accept_drift": True, "decided_by": "dee"}
    assert resume_agent(changed, paused.run_id, **options).result.wait().output == "Done."
    expected = [("deny", "api-token"), ("resume", "dee"), ("accept_drift", "dee")]
    assert trail(served.storage, paused.run_id) == expected


def test_accepted_drift_names_the_operator_who_asked(serve):
    first = serve()
    paused = first.client().submit("desk", "refund A").result.wait()
    first.stop()
    client = serve(prompt="Another.").client()
    client.resume(paused.run_id, accept_drift=True, on_behalf_of="bob").result.wait()
    by = "api-token for bob"
    assert trail(client) == [("resume", by), ("accept_drift", by)]
    assert "prompt" in client.list_actions().actions[0].detail


def test_stops_are_in_the_trail_and_other_tenants_see_nothing(served):
    user, operator = served.client("two:ann:user"), served.client("two:bob:operator")
    text, name = served.desk.held("ponder")
    handle = user.submit("desk", text)
    assert served.desk.reached[name].wait(30)
    user.pause_run(handle.run_id)
    assert handle.result.wait().status == "paused"
    for _ in range(2):
        operator.cancel_run(handle.run_id)
    assert trail(operator) == [("pause", "ann"), ("abort", "bob")]
    first = operator.list_actions(limit=1)
    rest = operator.list_actions(cursor=first.cursor)
    assert ([one.action for one in rest.actions], rest.cursor) == (["pause"], None)

    outsider, colleague = served.client("three:eve:operator"), served.client("two:cy:user")
    assert trail(outsider) == outsider.overview().runs == colleague.overview().runs == []
    for other in (outsider, colleague):
        assert refusal(other.list_actions, handle.run_id) == "NotFoundError"
        assert refusal(other.decide, handle.run_id, {"call": Approve()}) == "NotFoundError"
    assert refusal(outsider.list_actions, tenant="two") == "ForbiddenError"
    assert refusal(user.list_actions) == "ForbiddenError"


def test_a_page_of_long_runs_is_cut_short_and_skips_none(served, monkeypatch):
    monkeypatch.setattr(views, "_ENTRIES_PER_PAGE", 1)
    client = served.client("four:ann:user")
    ids = [client.submit("desk", "whoami x").result.wait().run_id for _ in range(3)]
    pages = [client.overview()]
    while pages[-1].cursor:
        pages.append(client.overview(cursor=pages[-1].cursor))
    assert [[one.run_id for one in page.runs] for page in pages] == [[id] for id in reversed(ids)]


def test_a_damaged_log_hides_no_other_run(serve):
    served = serve()
    for _ in range(2):
        served.client().submit("desk", "Hi.").result.wait()
    with closing(sqlite3.connect(served.storage.path)) as db, db:
        db.execute("UPDATE entries SET body = x'00' WHERE conversation = 1")
    sound, damaged = served.client().overview().runs
    assert (sound.input, sound.error, damaged.error.tag) == ("Hi.", None, "StorageError")


def test_only_a_host_with_the_operator_role_has_pages_or_takes_decisions(serve):
    http = serve(settings={"roles": "api"}).http()
    assert http.get("/ui/").status_code == http.post("/v1/runs/x/decisions").status_code == 404


def test_the_pages_are_served_under_a_mount_with_a_strict_policy():
    app = FastAPI()
    app.mount("/agents", host_on(MemoryStorage()).app)

    async def main():
        async with client_of(app, "/agents") as client:
            page = await client.get("/ui", follow_redirects=True)
            assert (page.url.path, page.status_code) == ("/agents/ui/", 200)
            assert (
                "default-src 'none'; script-src 'self';" in page.headers["content-security-policy"]
            )
            script = await client.get("/ui/app.js")
            assert script.headers["content-type"].startswith("text/javascript")
            for name in ("missing.js", "..%2Fpages.py", "%00"):
                assert (await client.get(f"/ui/{name}")).status_code == 404

    run(main)
