"""What a client or a program sends is served or refused, and is never the host's own fault."""

import itertools
import json
from types import SimpleNamespace
from urllib.parse import quote

import anyio
import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from fuzzing import cases, damaged, garbled, texts
from hypothesis import given
from hypothesis import strategies as st
from stored_agents import gated

from drover import MemoryStorage
from drover.api.operations import operations
from drover.cloudflare.codemode import envelope
from drover.host import Host, HostSettings
from drover.state import State
from drover.state.room import Peer, Room
from drover_effect import dump_json

pytestmark = pytest.mark.integration

TOKEN = "a-token-for-these-tests"
PICTURE = {"media_type": "image/png", "data": "iVBORw0KGgo="}
DECISIONS = {"call": {"verdict": "deny", "reason": "No.", "value": None}}
BODIES = {
    "submit": {"agent": "stepper", "input": "go", "attachments": [PICTURE]},
    "resume": {"decisions": DECISIONS, "accept_drift": False, "on_behalf_of": "ada"},
    "decide": {"decisions": DECISIONS, "on_behalf_of": "ada"},
    "set_safety_stop": {"reason": None},
}
OPERATIONS = {operation.name: operation for operation in operations()}
_keys = map(str, itertools.count())


@pytest.fixture(scope="module")
def send():
    settings = HostSettings(api_token=TOKEN, drain_seconds=0)
    host = Host({"stepper": gated()}, storage=MemoryStorage(), settings=settings)
    client = httpx.AsyncClient(
        transport=httpx.ASGITransport(host.app),
        base_url="http://host",
        headers={"authorization": f"Bearer {TOKEN}", "content-type": "application/json"},
    )

    def send(name, ids, headers=(), **parts):
        method, path = OPERATIONS[name].route.format_map(ids).split()
        headers = {"idempotency-key": next(_keys), **dict(headers)}
        response = portal.call(lambda: client.request(method, path, headers=headers, **parts))
        assert response.status_code < 500, response.text
        return response

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(host.lifespan()):
        yield send


def paused_run(send):
    """The ids of a new one, and of the call that it waits on."""
    send("set_safety_stop", {}, json={"reason": None})
    ids = {"conversation_id": next(_keys)}
    ids["run_id"] = send("submit", ids, json=BODIES["submit"]).json()["run_id"]
    send("follow", ids)
    return ids, send("get_run", ids).json()["pending"][0]["call_id"]


@pytest.mark.parametrize("name", BODIES)
@cases(10)
@given(data=st.data())
def test_an_odd_body(send, name, data):
    ids, call_id = paused_run(send)
    body = data.draw(damaged(BODIES[name])).replace(b'"call"', dump_json(call_id))
    send(name, ids, content=body)
    assert send("get_run", ids).status_code == 200


@cases(40)
@given(data=st.data(), name=st.sampled_from(list(OPERATIONS)), text=texts)
def test_an_odd_id_query_or_header(send, data, name, text):
    (ids, _), odd = paused_run(send), text.encode(errors="surrogatepass")
    places = [{"in": "path"}, *OPERATIONS[name].parameters]
    match data.draw(st.sampled_from(places)):
        case {"in": "query", "name": key}:
            send(name, ids, params=httpx.QueryParams(f"{key}={quote(odd)}"), json=BODIES.get(name))
        case {"in": "header", "name": key}:
            send(name, ids, {key.lower(): odd}, json=BODIES.get(name))
        case _:
            send(name, dict.fromkeys(ids, quote(odd, safe="")), json=BODIES.get(name))


@cases(50)
@given(damaged({"type": "cf_agent_state", "state": {"items": [1, "two", {"done": 0.5}]}}))
def test_a_states_frame_is_stored_refused_or_ignored(caplog, frame):
    state, storage, sent = State(dict, initial={}), MemoryStorage(), []
    peer = Peer(
        tenant=None,
        principal="ada",
        conversation_id="c",
        socket=SimpleNamespace(send=sent.append),
        reaches=lambda owner: True,
        wants_echo=True,
    )

    async def main():
        room = Room(state.definition, storage.ports.states, "c")
        await room.join(peer)
        await room.receive(peer, frame, may_write=True)

    anyio.run(main)
    shown = [json.loads(each, parse_constant=pytest.fail) for each in sent]
    assert shown[-1]["state"] == state.of(storage, "c").get()
    assert not caplog.records


@cases(50)
@given(
    damaged({"printed": "a", "value": [1, {"b": 2}], "error": None})
    | damaged({"printed": "", "error": "No.", "frame": "at program.js:2:1"})
    | garbled(b"Failed to start Worker: Uncaught SyntaxError at program.js:2")
)
def test_a_programs_envelope_always_gives_an_outcome(sent):
    for read in (envelope.opened, envelope.failed):
        outcome = read(sent.decode(errors="replace"), "one\ntwo")
        assert outcome.line in (None, 1, 2)
        dump_json(outcome)
