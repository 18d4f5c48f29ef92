"""What holds for every protocol, and between them."""

import itertools
import json
from types import SimpleNamespace

import anthropic_streams
import anyio
import chat_streams
import gemini_streams
import httpx
import pytest
import responses_streams
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_provider import MockProvider, Response

from drover import AgentSpec, MemoryStorage, ModelError, ModelRequest, UserMessage, run_agent

PROTOCOLS = [chat_streams, responses_streams, anthropic_streams, gemini_streams]


def named(protocol):
    return protocol.__name__.removesuffix("_streams")


every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=named)


def look(q: str):
    return f"saw {q}"


class Deltas:
    def __init__(self):
        self.seen = []

    def text(self, piece):
        self.seen.append(("text", piece))

    def thinking(self, piece):
        self.seen.append(("thinking", piece))


def decode(protocol, pieces):
    """The response and its deltas, when the body arrives in exactly these pieces."""

    class Pieces(httpx.AsyncByteStream):
        async def __aiter__(self):
            for piece in pieces:
                yield piece

    async def main():
        transport = httpx.MockTransport(lambda _: httpx.Response(200, stream=Pieces()))
        async with httpx.AsyncClient(transport=transport) as client:
            nowhere = SimpleNamespace(url="http://127.0.0.1")
            model, deltas = protocol.model_at(nowhere, client=client), Deltas()
            return await model.respond(ModelRequest("", [UserMessage("go")]), deltas), deltas.seen

    return anyio.run(main)


@every_protocol
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(data=st.data(), line_end=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_where_the_bytes_are_split_never_changes_the_result(protocol, data, line_end):
    body = protocol.rich().replace(b"\n", line_end)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(body)), max_size=200)))
    pieces = [body[start:end] for start, end in itertools.pairwise([0, *cuts, len(body)])]
    assert decode(protocol, pieces) == decode(protocol, [protocol.rich()])


@every_protocol
def test_a_byte_at_a_time_gives_the_same_result(protocol):
    body = protocol.rich().replace(b"\n", b"\r\n")
    response, deltas = decode(protocol, [bytes([byte]) for byte in body])
    assert (response, deltas) == decode(protocol, [protocol.rich()])
    assert {kind for kind, _ in deltas} == {"text", "thinking"}
    assert [part.kind for part in response.parts].count("tool_call") == 2


@every_protocol
def test_a_stream_that_ends_anywhere_early_is_retried_or_already_whole(protocol):
    body = protocol.rich()
    whole, _ = decode(protocol, [body])
    for end in range(0, len(body), 7):
        try:
            assert decode(protocol, [body[:end]])[0].parts == whole.parts
        except ModelError as error:
            assert error.retryable


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(PROTOCOLS, 2)), ids=named)
def test_a_run_falls_back_to_another_provider_in_the_middle_of_its_calls(provider, first, second):
    provider.reply(first.rich(), Response(b"{}", 401), second.says("ok"))
    aliases = {"any": [first.model_at(provider), second.model_at(provider)]}
    spec = AgentSpec(id="a", model="any", tools=[look])
    result = run_agent(spec, "go", model_aliases=aliases, storage=MemoryStorage()).result.wait()
    sent = json.dumps(provider.requests[-1].json)
    assert (result.unwrap(), sent.count("saw ")) == ("ok", 2)
    assert not any(sealed in sent for sealed in ("sealed", "c2ln", "aGlkZGVu", "reasoning_content"))


@every_protocol
def test_a_key_is_not_sent_on_after_a_redirect_nor_shown(provider, protocol):
    with MockProvider() as elsewhere:
        headers = {"location": elsewhere.url, "request-id": "req_7"}
        provider.reply(Response(protocol.KEY.encode(), 307, headers))
        spec = AgentSpec(id="a", model=protocol.model_at(provider))
        message = run_agent(spec, "go").result.wait().error.message
        assert elsewhere.connections == []
    assert "req_7" in message and protocol.KEY not in message + provider.requests[0].target


@every_protocol
def test_extra_headers_and_body_are_sent(provider, protocol):
    provider.reply(protocol.says("ok"))
    extra = {"extra_headers": {"X-Team": "billing"}, "extra_body": {"a": {"b": 1, "c": None}}}
    spec = AgentSpec(id="a", model=protocol.model_at(provider), settings=extra)
    run_agent(spec, "go").result.wait().unwrap()
    [request] = provider.requests
    assert (request.headers["x-team"], request.json["a"]) == ("billing", {"b": 1})


def test_a_gemini_server_that_ignores_streaming_is_understood(provider):
    chunks = [
        gemini_streams.chunk({"text": "o"}),
        gemini_streams.chunk({"text": "k"}, finish="STOP"),
    ]
    assert gemini_streams.run(provider, json.dumps(chunks).encode()).unwrap() == "ok"


@every_protocol
def test_a_schema_that_the_server_refuses_is_asked_for_in_the_prompt_alone(provider, protocol):
    refusal = Response(b'{"error": {"message": "This schema is too complex"}}', 400)
    provider.reply(refusal, protocol.says('{"value": 3}'))
    spec = AgentSpec(id="a", model=protocol.model_at(provider), output_type=int)
    assert run_agent(spec, "go").result.wait().unwrap() == 3
    forced, plain = (json.dumps(request.json) for request in provider.requests)
    assert len(plain) < len(forced)


@pytest.mark.parametrize(
    ("protocol", "version"), [(anthropic_streams, "v1"), (gemini_streams, "v1beta")]
)
def test_a_base_url_may_end_in_the_version(provider, protocol, version):
    provider.reply(protocol.says("ok"))
    model = protocol.model_at(provider, base_url=f"{provider.url}/{version}/")
    run_agent(AgentSpec(id="a", model=model), "go").result.wait().unwrap()
    assert provider.requests[0].target.count("/v1") == 1


def test_a_setting_that_only_a_backup_refuses_fails_before_any_request(provider):
    models = [chat_streams.model_at(provider), responses_streams.model_at(provider)]
    spec = AgentSpec(id="a", model="any", settings={"stop": ["."]})
    result = run_agent(spec, "go", model_aliases={"any": models}).result.wait()
    assert (result.error.tag, provider.requests) == ("ConfigError", [])
