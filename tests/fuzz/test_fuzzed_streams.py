"""Whatever a provider sends, the run succeeds or names the fault, and can be read back."""

import json
from types import SimpleNamespace

import anthropic_streams
import chat_streams
import gemini_streams
import httpx
import pytest
import responses_streams
from fuzzing import altered, cases, damaged, garbled, texts
from hypothesis import given
from hypothesis import strategies as st
from mock_provider import sse

from drover import AgentSpec, MemoryStorage, Price, run_agent
from drover.client.frames import Frames
from drover.models.http.sse import EventReader

PROTOCOLS = [chat_streams, responses_streams, anthropic_streams, gemini_streams]
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda module: module.__name__)

DETAILS = [{"retryDelay": "1s", "violations": [{"quotaId": "PerDay", "quotaValue": "1"}]}]
ERROR = {"error": {"message": "No.", "code": 429, "metadata": {"raw": "x"}, "details": DETAILS}}
SIGNED = {"type": "reasoning.text", "index": 0, "text": "a", "signature": "b"}
RARE_EVENTS = {
    chat_streams: [
        chat_streams.delta(reasoning_details=[SIGNED, SIGNED], refusal=""),
        chat_streams.fragment("look", "{}", index=2, id="w3", extra_content={"a": 1}),
        {"usage": {"prompt_tokens": 9, "cost": 0.1, "prompt_tokens_details": {"cached_tokens": 1}}},
    ],
    gemini_streams: [gemini_streams.chunk({"executableCode": {"code": "1"}})],
}


def look(q: str = ""):
    return q


def events_of(protocol):
    data = EventReader().feed(protocol.rich())
    return [json.loads(each) for each in data if each != b"[DONE]"] + RARE_EVENTS.get(protocol, [])


def survives(protocol, response):
    """A second request follows, so what was read must also be fit to send back."""
    replies = [httpx.Response(200, content=protocol.says("ok")), response]
    transport = httpx.MockTransport(lambda _: replies.pop() if replies[1:] else replies[0])
    client = httpx.AsyncClient(transport=transport)
    model = protocol.model_at(SimpleNamespace(url="http://127.0.0.1"), client=client)
    settings = {"max_retries": 0, "price": Price(1, 1)}
    spec, storage = AgentSpec(id="a", model=model, tools=[look], settings=settings), MemoryStorage()
    handle = run_agent(spec, "go", storage=storage)
    result = handle.result.wait(60)
    if result.error:
        assert result.error.tag in ("ModelError", "OutputValidationError"), result.error
        assert "See the 'drover' logger" not in result.error.message
    stored = storage.get_run(result.run_id)
    assert (stored.status, stored.usage) == (result.status, result.usage)
    assert result.usage.total_tokens >= 0 and (result.usage.cost_usd or 0) >= 0
    assert all(isinstance(getattr(event, "text", ""), str) for event in handle.events)
    assert all(event.to_json() for event in handle.events)
    return result


@every_protocol
@cases(25)
@given(data=st.data())
def test_a_stream_of_odd_events(protocol, data):
    events = data.draw(altered(events_of(protocol)))
    body = sse(*map(json.dumps, events if isinstance(events, list) else [events]))
    survives(protocol, httpx.Response(200, content=body))


@pytest.mark.parametrize(
    ("protocol", "usual", "odd", "status"),
    [
        (responses_streams, b'"w1"', b"1", "success"),
        (gemini_streams, b'"w1"', b"1", "success"),
        (chat_streams, b'"prompt_tokens": 10', b'"prompt_tokens": -10', "success"),
        (chat_streams, b'"prompt_tokens": 10', b'"prompt_tokens": ' + b"9" * 400, "success"),
        (chat_streams, b'"prompt_tokens": 10', b'"prompt_tokens": 1e999', "error"),
        (anthropic_streams, b'"look"', b"1", "error"),
        (anthropic_streams, b'"aGlkZGVu"', b"[" * 197 + b"]" * 197, "error"),
    ],
    ids=["id", "id", "negative", "huge", "infinite", "name", "deep"],
)
def test_a_value_that_no_record_can_hold_is_never_stored(protocol, usual, odd, status):
    body = protocol.rich().replace(usual, odd)
    assert odd in body and survives(protocol, httpx.Response(200, content=body)).status == status


@every_protocol
@cases(10)
@given(data=st.data())
def test_a_garbled_stream(protocol, data):
    survives(protocol, httpx.Response(200, content=data.draw(garbled(protocol.rich()))))


@cases(25)
@given(
    st.sampled_from(PROTOCOLS),
    st.sampled_from([200, 307, 400, 429, 500]),
    st.dictionaries(st.sampled_from(["retry-after", "retry-after-ms", "request-id"]), texts),
    damaged(ERROR),
)
def test_an_odd_refusal(protocol, status, headers, body):
    sent = {name: value.encode(errors="replace") for name, value in headers.items()}
    survives(protocol, httpx.Response(status, headers=sent, content=body))


PIECES = [b"data:", b"data: ", b"id: 1", b":", b"\n", b"\r", b"\r\n", b"x", b" ", b"\xe2\x80\xa8"]


@pytest.mark.parametrize("reader", [EventReader, Frames])
@cases(50)
@given(st.lists(st.lists(st.sampled_from(PIECES)).map(b"".join)))
def test_events_do_not_depend_on_where_the_bytes_are_split(reader, chunks):
    chunks = [chunk.replace(b"id: 1", b"id: 1\n") for chunk in chunks]
    piecewise = reader()
    events = [event for chunk in chunks for event in piecewise.feed(chunk)]
    assert events == reader().feed(b"".join(chunks))
