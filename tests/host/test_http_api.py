"""The HTTP API, as a program in another language would use it."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from raw_api import approval, at_rest, frames, listed, new_id, post, refusal, stored, submit

# Admission


def test_a_submission_is_stored_before_its_202_and_then_settles(served, http):
    response = post(http, {"order_id": "A17", "cents": 5}, "orders", agent="typed")
    assert (response.status_code, response.json()["conversation_id"]) == (202, "orders")
    assert served.storage.get_run(response.json()["run_id"]).agent_id == "typed"
    view = at_rest(http, f"/v1/runs/{response.json()['run_id']}")
    assert (view["status"], view["output"]) == ("success", {"order_id": "A17", "cents": 5})


def test_the_same_key_gives_the_same_run_even_at_once_or_after_it_settled(http):
    conversation = new_id()
    with ThreadPoolExecutor(8) as pool:
        [run] = set(pool.map(lambda _: submit(http, "Hi.", conversation, "k"), range(8)))
    at_rest(http, run)
    assert submit(http, "Hi.", conversation, "k") == run
    assert listed(http, conversation_id=conversation) == [run]
    assert submit(http, "Hi.", new_id(), "k") != run


def test_the_same_key_with_another_body_is_a_409(http):
    conversation = new_id()
    run = submit(http, "Pay 5.", conversation, "k")
    assert refusal(post(http, "Pay 50.", conversation, "k")) == (409, "IdempotencyError")
    assert refusal(post(http, "Pay 5.", conversation, "k", "typed")) == (409, "IdempotencyError")
    assert at_rest(http, run)["output"] == "Pay 5."


def test_a_conversation_is_first_in_first_out_and_holds_up_no_other(served, http):
    conversation, (input, name) = new_id(), served.desk.held()
    runs = [submit(http, text, conversation) for text in (input, "b", "c", "d")]
    assert served.desk.reached[name].wait(30)
    assert at_rest(http, submit(http))["status"] == "success"
    assert [http.get(run).json()["status"] for run in runs] == ["running", *["queued"] * 3]
    served.desk.release(name)
    at_rest(http, runs[-1])
    records = http.get(f"/v1/conversations/{conversation}/export").json()["records"]
    assert [r["input"] for r in records if r["kind"] == "run_started"] == [input, "b", "c", "d"]


def test_the_defaults_admit_100_queued_in_a_conversation(served, http):
    conversation = new_id()
    at_rest(http, submit(http, "refund it", conversation))
    for _ in range(100):
        submit(http, "Hi.", conversation)
    assert len(listed(http, conversation_id=conversation, status="queued", limit=200)) == 100


@pytest.mark.parametrize(
    ("quota", "refused", "admitted"),
    [
        ("conversation", ("a:ann:user", "c"), ("a:ann:user", "d")),
        ("principal", ("a:ann:user", "d"), ("a:bob:user", "d")),
        ("tenant", ("a:bob:user", "d"), ("b:bob:user", "d")),
        ("total", ("b:bob:user", "d"), None),
    ],
)
def test_a_full_quota_is_a_429(serve, quota, refused, admitted):
    served = serve(settings={"quotas": {quota: 2}})
    ann, (input, name) = served.http("a:ann:user"), served.desk.held()
    first, last = submit(ann, input, "c", "k"), submit(ann, "Hi.", "c")
    response = post(served.http(refused[0]), "Hi.", refused[1])
    assert refusal(response) == (429, "OverloadedError")
    assert int(response.headers["Retry-After"]) > 0
    assert submit(ann, input, "c", "k") == first
    assert len(listed(served.http())) == 2
    if admitted:
        other = served.http(admitted[0])
        at_rest(other, submit(other, "Hi.", admitted[1] + "2"))
    served.desk.release(name)
    at_rest(ann, last)
    submit(served.http(refused[0]), "Hi.", refused[1])


def test_a_body_over_the_limit_is_a_413_whether_or_not_it_says_its_length(serve):
    http = serve(settings={"max_body_bytes": 2000}).http()
    body = json.dumps({"agent": "desk", "input": "x" * 2000}).encode()
    for content in (body, iter([body[:1500], body[1500:]])):
        headers = {"Idempotency-Key": "k", "Content-Type": "application/json"}
        response = http.post("/v1/conversations/c/submissions", content=content, headers=headers)
        assert refusal(response) == (413, "TooLargeError")
    assert listed(http) == []
    submit(http, "x" * 1900)


@pytest.mark.parametrize(
    ("body", "status", "tag", "cause"),
    [
        ("", 400, "RequestError", "agent"),
        ("{", 400, "RequestError", "JSON"),
        ("[" * 5000, 400, "RequestError", "JSON"),
        ('{"agent": "desk"}', 400, "RequestError", "input"),
        ('{"agent": 5, "input": "x"}', 400, "RequestError", "agent"),
        ('{"agent": "desk", "input": "x", "cwd": "/"}', 400, "RequestError", "cwd"),
        ('{"agent": "desk", "input": "x", "attachments": [{}]}', 400, "RequestError", "media_type"),
        ('{"agent": "nobody", "input": "x"}', 422, "UnknownAgentError", "nobody"),
        ('{"agent": "typed", "input": {"order_id": "A"}}', 422, "InputValidationError", "cents"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_refused_with_its_cause_and_stores_nothing(http, body, status, tag, cause):
    conversation = new_id()
    headers = {"Idempotency-Key": "k", "Content-Type": "application/json"}
    path = f"/v1/conversations/{conversation}/submissions"
    response = http.post(path, content=body, headers=headers)
    assert refusal(response) == (status, tag)
    assert cause in response.json()["error"]["message"]
    assert listed(http, conversation_id=conversation) == []


def test_a_submission_needs_a_key(http):
    response = http.post("/v1/conversations/c/submissions", json={"agent": "desk", "input": "x"})
    assert refusal(response) == (400, "RequestError")
    assert "Idempotency-Key" in response.text


@pytest.mark.parametrize(
    ("method", "path", "status", "tag"),
    [
        ("GET", "/v1/runs?status=asleep", 400, "RequestError"),
        ("GET", "/v1/runs?limit=0", 400, "RequestError"),
        ("GET", "/v1/runs?limit=1001", 400, "RequestError"),
        ("GET", "/v1/runs?cursor=99999999999999999999999", 400, "RequestError"),
        ("GET", "{run}/events?after=soon", 400, "RequestError"),
        ("GET", "{run}/events?after=-1", 400, "RequestError"),
        ("GET", "/v1/runs/missing", 404, "NotFoundError"),
        ("GET", "/v1/runs/missing/events", 404, "NotFoundError"),
        ("POST", "/v1/runs/missing/abort", 404, "NotFoundError"),
        ("GET", "/v1/conversations/missing/export", 404, "NotFoundError"),
        ("GET", "/v2/runs", 404, "NotFoundError"),
        ("GET", "{run}/abort", 405, "MethodError"),
    ],
)
def test_a_bad_request_gets_a_typed_error(http, method, path, status, tag):
    assert refusal(http.request(method, path.format(run=submit(http)))) == (status, tag)


def test_a_conversation_id_that_is_not_utf_8_is_refused(served):
    """Otherwise these two would be one conversation, and one run."""
    for conversation in ("caf%E9", "caf%E8"):
        response = post(served.http(), conversation=conversation, key="same")
        assert response.status_code == 400 and "UTF-8" in response.text


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_an_input_with_a_number_that_is_not_finite_is_refused(served, number):
    response = served.http().post(
        f"/v1/conversations/{new_id()}/submissions",
        content=f'{{"agent": "typed", "input": {{"order_id": "A", "cents": {number}}}}}',
        headers={"Idempotency-Key": new_id()},
    )
    assert response.status_code == 422 and "NaN or an infinite number" in response.text


# Events


def test_a_stream_resumes_from_any_event_with_no_gap_or_repeat(http):
    run = submit(http, "whoami please")
    whole = stored(http, run)
    assert (whole[0][1]["kind"], whole[-1][1]["kind"]) == ("run_start", "run_end")
    for seen, (cursor, _) in enumerate(whole, 1):
        assert stored(http, run, headers={"Last-Event-ID": cursor}) == whole[seen:]
    assert stored(http, run, params={"after": whole[1][0]}) == whole[2:]
    assert http.get(f"{run}/events", params={"after": whole[-1][0]}).status_code == 204
    assert http.get(run).json()["cursor"] == int(whole[-1][0])


def test_a_stream_cut_in_mid_run_resumes_with_no_gap_or_repeat(served, http):
    input, name = served.desk.held()
    run, seen = submit(http, input), []
    with http.stream("GET", f"{run}/events") as response:
        for frame in frames(response):
            seen += [frame] if frame[0] else []
            if frame[1]["kind"] == "tool_call_start":
                break
    with http.stream("GET", f"{run}/events", headers={"Last-Event-ID": seen[-1][0]}) as response:
        served.desk.release(name)
        seen += [frame for frame in frames(response) if frame[0]]
    assert seen == stored(http, run)


def test_deltas_pass_through_live_in_their_place_and_have_no_id(served, http):
    input, name = served.desk.held("ponder")
    run = submit(http, input)
    with http.stream("GET", f"{run}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        stream = frames(response)
        seen = [next(stream)]
        served.desk.release(name)
        seen += stream
    deltas = [(cursor, e["text"]) for cursor, e in seen if e["kind"] == "assistant_delta"]
    assert deltas == [(None, "one"), (None, " two"), (None, " three")]
    assert [event["kind"] for _, event in seen] == [
        *("run_start", "turn_start", *["assistant_delta"] * 3),
        *("assistant_text", "usage", "run_end"),
    ]
    assert list(frames(http.get(f"{run}/events"))) == [frame for frame in seen if frame[0]]


def test_a_subscriber_that_reads_nothing_does_not_hold_up_the_run(served, http):
    input, name = served.desk.held("flood")  # 12 MB of deltas: more than the sockets hold.
    run = submit(http, input)
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.connect(("127.0.0.1", served.port))
        head = f"GET {run}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {served.TOKEN}"
        slow.sendall(f"{head}\r\n\r\n".encode())
        assert slow.recv(12) == b"HTTP/1.1 200"
        served.desk.release(name)
        *_, last = served.storage.follow(run.rpartition("/")[2])
        assert last.event.status == "success"
        assert at_rest(http, submit(http))["status"] == "success"


# Stopping and deciding


def test_abort_cancels_a_running_a_queued_and_a_paused_run(served, http):
    conversation, (input, name) = new_id(), served.desk.held()
    running, queued, paused = (
        submit(http, text, conversation) for text in (input, "b", "refund x")
    )
    assert served.desk.reached[name].wait(30)
    for run in (queued, running):
        assert http.post(f"{run}/abort").json()["status"] == "cancelled"
    assert at_rest(http, paused)["status"] == "paused"
    assert http.post(f"{paused}/abort").json()["status"] == "cancelled"
    for run in (running, queued, paused):
        assert stored(http, run)[-1][1]["status"] == "cancelled"
    settled = submit(http, "Hi.", conversation)
    at_rest(http, settled)
    assert http.post(f"{settled}/abort").json()["status"] == "success"


def test_a_paused_run_goes_on_when_its_own_user_resumes_it(served):
    ann, (input, name) = served.http(f"{new_id()}:ann:user"), served.desk.held("ponder")
    run = submit(ann, input)
    assert served.desk.reached[name].wait(30)
    assert ann.post(f"{run}/pause").status_code == 202
    assert at_rest(ann, run)["status"] == "paused"
    served.desk.release(name)
    assert ann.post(f"{run}/resume", json={}).status_code == 202
    assert at_rest(ann, run)["output"] == "one two three"
    assert refusal(ann.post(f"{run}/resume", json={})) == (409, "ResumeError")


def test_a_stream_ends_at_a_pause_and_the_resume_records_who_decided(served):
    olga, order = served.http(f"{new_id()}:olga:operator"), new_id()
    run = submit(olga, f"refund {order}")
    end = stored(olga, run)[-1][1]
    assert (end["kind"], end["status"]) == ("run_end", "paused")
    view = olga.get(run).json()
    assert [(call["kind"], call["input"]) for call in view["pending"]] == [
        ("approval", {"name": order})
    ]
    unfit = {"decisions": {"no such call": {"verdict": "approve"}}}
    assert refusal(olga.post(f"{run}/resume", json=unfit)) == (409, "ResumeError")
    assert order not in served.desk.refunds

    body = approval(view) | {"on_behalf_of": "finance"}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: olga.post(f"{run}/resume", json=body), range(4)))
    assert sorted(answer.status_code for answer in answers) == [202, 409, 409, 409]
    [cursor] = [answer.json()["cursor"] for answer in answers if answer.is_success]
    events = [event for _, event in stored(olga, run, params={"after": cursor})]
    assert (events[0]["kind"], events[0]["resumed"]) == ("run_start", True)
    assert events[-1]["status"] == "success"
    [ruling] = olga.get(run).json()["decisions"]
    assert "olga" in ruling["by"] and "finance" in ruling["by"]
    assert served.desk.refunds.count(order) == 1


def test_a_drifted_run_pauses_until_an_operator_accepts_the_drift(serve):
    before = serve(prompt="Old.")
    olga = before.http("a:olga:operator")
    run = submit(before.http("a:ann:user"), "refund A17")
    decisions = approval(at_rest(olga, run))
    before.stop()

    after = serve(prompt="New.")
    ann, olga = after.http("a:ann:user"), after.http("a:olga:operator")
    assert olga.post(f"{run}/resume", json=decisions).status_code == 202
    view = at_rest(olga, run)
    assert view["status"] == "paused"
    assert "prompt" in view["error"]["message"]
    assert after.desk.refunds == []
    assert refusal(ann.post(f"{run}/resume", json={"accept_drift": True})) == (
        403,
        "ForbiddenError",
    )
    assert olga.post(f"{run}/resume", json={"accept_drift": True}).status_code == 202
    view = at_rest(olga, run)
    assert (view["status"], view["error"], after.desk.refunds) == ("success", None, ["A17"])
    assert view["accepted_drift"]


# Reading


def test_runs_are_listed_newest_first_by_page_and_by_filter(served):
    ann = served.http(f"{new_id()}:ann:user")
    paused, plain = submit(ann, "refund x"), submit(ann, "Hi.", "c")
    typed = submit(ann, {"order_id": "A", "cents": 1}, agent="typed")
    for run in (paused, plain, typed):
        at_rest(ann, run)
    assert listed(ann) == listed(ann, status=["paused", "success"]) == [typed, plain, paused]
    assert listed(ann, status="paused") == [paused]
    assert listed(ann, agent_id="typed") == [typed]
    assert listed(ann, conversation_id="c") == [plain]
    cursor = ann.get("/v1/runs?limit=2").json()["cursor"]
    assert listed(ann, cursor=cursor) == [paused]
    assert ann.get("/v1/runs?limit=3").json()["cursor"] is None


def test_messages_are_sent_only_when_asked_for(http):
    run = submit(http)
    assert at_rest(http, run)["messages"] is None
    messages = http.get(f"{run}?messages=true").json()["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"]


def test_a_conversation_is_exported_and_deleted_once_it_has_settled(served):
    olga = served.http(f"{new_id()}:olga:operator")
    run = submit(olga, "refund x", "c")
    at_rest(olga, run)
    assert olga.get("/v1/conversations/c/export").json()["conversation_id"] == "c"
    assert refusal(olga.delete("/v1/conversations/c")) == (409, "ConversationBusyError")
    olga.post(f"{run}/abort")
    assert olga.delete("/v1/conversations/c").status_code == 204
    assert olga.get(run).status_code == olga.delete("/v1/conversations/c").status_code == 404
