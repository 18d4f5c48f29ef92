"""Who may reach what through the HTTP API."""

import pytest
from raw_api import approval, at_rest, listed, new_id, post, refusal, submit


def touching(run):
    return [("GET", run), ("GET", f"{run}/events")] + [
        ("POST", f"{run}/{verb}") for verb in ("abort", "pause", "resume")
    ]


@pytest.mark.parametrize("token", [None, "wrong", "the-token-of-this"])
def test_a_missing_or_wrong_token_is_a_401(served, http, token):
    stranger = served.http(token)
    assert refusal(post(stranger)) == (401, "AuthenticationError")
    for method, path in [*touching(submit(http)), ("GET", "/v1/runs"), ("GET", "/metrics")]:
        response = stranger.request(method, path)
        assert refusal(response) == (401, "AuthenticationError")
        assert response.headers["WWW-Authenticate"].startswith("Bearer")


def test_a_user_cannot_approve_their_own_refund_nor_an_operator_stop_the_host(served):
    tenant, order = new_id(), new_id()
    ann, olga = served.http(f"{tenant}:ann:user"), served.http(f"{tenant}:olga:operator")
    run = submit(ann, f"refund {order}", "c")
    decisions = approval(at_rest(ann, run))
    for response in [
        ann.post(f"{run}/resume", json=decisions),
        ann.delete("/v1/conversations/c"),
        ann.get("/metrics"),
        olga.put("/v1/safety-stop", json={"reason": "Because."}),
        olga.get("/v1/runs?tenant=other"),
        olga.get("/v1/conversations/c/export?tenant=other"),
    ]:
        assert refusal(response) == (403, "ForbiddenError")
    assert order not in served.desk.refunds
    assert olga.post(f"{run}/resume", json=decisions).status_code == 202
    assert at_rest(ann, run)["output"] == f"Done: {order}"


@pytest.mark.parametrize(
    "other", ["{tenant}:bob:user", "{tenant}2:ann:user", "{tenant}2:olga:operator"]
)
def test_nobody_sees_or_touches_a_run_out_of_their_reach(served, other):
    tenant = new_id()
    ann, other = served.http(f"{tenant}:ann:user"), served.http(other.format(tenant=tenant))
    run = submit(ann, "refund x", "c")
    before = at_rest(ann, run)
    for method, path in [*touching(run), ("GET", "/v1/conversations/c/export")]:
        response = other.request(method, path, json={} if method == "POST" else None)
        assert refusal(response) == (404, "NotFoundError")
    assert other.delete("/v1/conversations/c").status_code in (403, 404)
    assert listed(other) == listed(other, conversation_id="c") == []
    assert ann.get(run).json() == before


def test_each_tenant_has_conversations_and_keys_of_its_own(served, http):
    a, b = new_id(), new_id()
    ann, bea = served.http(f"{a}:ann:user"), served.http(f"{b}:ann:user")
    first, second = submit(ann, "A secret.", "c", "k"), submit(bea, "Hi.", "c", "k")
    at_rest(ann, first), at_rest(bea, second)
    assert "A secret." not in bea.get("/v1/conversations/c/export").text
    assert "A secret." in http.get(f"/v1/conversations/c/export?tenant={a}").text
    assert (listed(http, tenant=a), listed(http, tenant=b)) == ([first], [second])


def test_a_principal_cannot_add_to_the_conversation_of_another(served):
    tenant = new_id()
    ann, bob = served.http(f"{tenant}:ann:user"), served.http(f"{tenant}:bob:user")
    run = submit(ann, "Hi.", "c", "k")
    assert refusal(post(bob, "Hi.", "c", "k")) == (403, "ForbiddenError")
    assert listed(served.http(f"{tenant}:olga:operator")) == [run]


def test_a_user_cannot_submit_to_a_subagent(served):
    user, operator = served.http("shop:ann:user"), served.http("shop:bob:operator")
    refusal = post(user, agent="clerk")
    assert refusal.status_code == 403 and "public_agents" in refusal.text
    assert post(user, agent="lead").status_code == post(operator, agent="clerk").status_code == 202


def test_public_agents_says_which_a_user_may_submit_to(serve):
    user = serve(public_agents=["clerk"]).http("shop:ann:user")
    assert [post(user, agent=name).status_code for name in ("clerk", "desk")] == [202, 403]


def test_run_options_and_the_caller_reach_the_run(serve):
    served = serve(
        run_options=lambda run: {"meta": {"for": f"{run.agent_id} {run.conversation_id}"}}
    )
    ann = served.http("acme:ann:user")
    assert (
        at_rest(ann, submit(ann, "whoami x", "c"))["output"] == "Done: acme/ann {'for': 'desk c'}"
    )
