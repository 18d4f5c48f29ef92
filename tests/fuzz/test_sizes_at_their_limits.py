"""Each documented size at its limit, just over it and far over it, with little memory and time.

Each row runs in a process of its own, which is this file as a script.
"""

import itertools
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import anyio
import chat_streams
import httpx
import pytest
from mock_provider import MockProvider, Response, sse

import drover
from drover import AgentSpec, DroverError, Media, MemoryStorage, Tool, run_agent
from drover.codemode import MontyExecutor
from drover.host import Host, HostSettings
from drover.state import State
from drover.testing import ScriptedModel, call
from drover.tools import bash, grep, read

KIB, MIB = 2**10, 2**20
MEMORY_BYTES, CPU_SECONDS = 2048 * MIB, 30


def run(*replies, input="go", fields=(), **options):
    spec = AgentSpec(**{"id": "a", "model": ScriptedModel([*replies, "done"]), **dict(fields)})
    result = run_agent(spec, input, **options).result.wait()
    result.unwrap()
    return result


def told(tool, arguments=None, **options):
    """The result of one call."""
    name = getattr(tool, "name", None) or tool.__name__
    return run(call(name, **arguments or {}), fields={"tools": [tool]}, **options).messages[2]


def returning(value):
    return told(Tool.from_schema("give", "", {"type": "object"}, lambda _: value))


def computed(code, result=""):
    def give(text: str = "") -> str:
        return result

    tool = drover.code_mode(
        [give], executor=MontyExecutor(), limits=drover.CodeLimits(cpu_seconds=20)
    )
    return not told(tool, {"code": code}).is_error


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def picture(size=100):
    return Media.from_bytes(bytes(size), "image/png")


def streamed(start, size, end, piece=b"x"):
    """The provider makes its body as it goes, so only drover could hold all of it."""
    block = piece * (64 * KIB // len(piece))
    blocks, rest = divmod(size - len(start) - len(end), len(block))
    padding = itertools.chain(itertools.repeat(block, blocks), [block[: rest - rest % len(piece)]])
    with MockProvider() as mock:
        mock.reply(Response(itertools.chain([start], padding, [end])))
        run(fields={"model": chat_streams.model_at(mock), "settings": {"max_retries": 0}})


def one_event(size):
    start, end = sse(chat_streams.delta("stop", content="@")).split(b"@")
    streamed(start, size, end)


def whole_body(size):
    start, end = json.dumps({"choices": [{"message": {"content": "@"}}]}).encode().split(b"@")
    streamed(start, size, end)


def deep_arguments(depth):
    arguments = '{"a":' * depth + "0" + "}" * depth
    tool = Tool.from_schema("take", "", {"type": "object"}, lambda _: "ok")
    reply = drover.ToolCall("take", arguments)
    return not run(reply, fields={"tools": [tool]}, storage=MemoryStorage()).messages[2].is_error


def submitted(conversation="c", size=100):
    async def body():
        yield (start := b'{"agent": "a", "input": "go"}')
        for at in range(len(start), size, MIB):
            yield b" " * min(MIB, size - at)

    async def main():
        spec, token = AgentSpec(id="a", model=ScriptedModel(["done"])), "a-token-for-these-tests"
        host = Host({"a": spec}, storage=MemoryStorage(), settings=HostSettings(api_token=token))
        headers = {"authorization": f"Bearer {token}", "idempotency-key": "k"}
        headers["content-type"] = "application/json"
        async with (
            host.lifespan(),
            httpx.AsyncClient(transport=httpx.ASGITransport(host.app)) as to,
        ):
            url = f"http://host/v1/conversations/{conversation}/submissions"
            return (await to.post(url, headers=headers, content=body())).status_code

    status = anyio.run(main)
    assert status in (202, 400, 413)
    return status == 202


def file_of(name, start, size):
    """Sparse, if it is huge."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    path.write_bytes(start.ljust(min(size, 32 * MIB), b"\n"))
    os.truncate(path, size)
    return path


def skill(description="Helps.", extra="", size=None):
    text = f"---\nname: help\ndescription: {description}\n{extra}\n---\nBody".encode()
    return bool(
        drover.SkillRegistry(file_of("help/SKILL.md", text, size or len(text)).parent).skills
    )


def mcp_answer(size):
    def reply(request):
        result = {"protocolVersion": "2025-06-18", "capabilities": {}}
        result["serverInfo"] = {"name": "s", "version": "1"}
        if request.json.get("method") != "initialize":
            return Response(status=400 if "id" in request.json else 202)
        start = json.dumps({"jsonrpc": "2.0", "id": request.json["id"], "result": result}).encode()
        padding = (b" " * min(MIB, size - at) for at in range(len(start), size, MIB))
        return Response(
            itertools.chain([start], padding), headers={"content-type": "application/json"}
        )

    with MockProvider() as mock, drover.McpRuntime({"s": drover.HttpServer(mock.url)}) as runtime:
        mock.reply(reply)
        run(fields={"mcp_servers": ["s"]}, mcp_runtime=runtime)


def shell(command):
    return told(bash, {"command": command}, sandbox=drover.LocalSandbox())


def stored_state(value):
    State(object, initial=None).of(MemoryStorage(), "c").set(value)


# The limit, a size far over it, and a function of a size that raises or gives False to refuse it.
ROWS = {
    "input": (32 * MIB, 512 * MIB, lambda n: run(input="x" * n, storage=MemoryStorage())),
    "picture": (20 * MIB, 512 * MIB, lambda n: run(attachments=[picture(n)])),
    "attachments": (20, 10**6, lambda n: run(attachments=[picture()] * n)),
    "pictures in a result": (20, 10**5, lambda n: len(returning([picture()] * n).media) == n),
    "run id": (256, 512 * MIB, lambda n: run(run_id="x" * n, storage=MemoryStorage())),
    "spec id": (256, 512 * MIB, lambda n: run(fields={"id": "x" * n})),
    "meta": (MIB, 256 * MIB, lambda n: run(meta={"a": "x" * (n - 8)}, storage=MemoryStorage())),
    "depth of meta": (197, 10**5, lambda n: run(meta={"a": nested(n)}, storage=MemoryStorage())),
    "state": (MIB, 256 * MIB, lambda n: stored_state("x" * (n - 2))),
    "depth of state": (200, 10**5, lambda n: stored_state(nested(n))),
    "page": (1000, 10**30, lambda n: MemoryStorage().list_runs(limit=n)),
    "host's conversation id": (120, 60_000, lambda n: submitted("x" * n)),
    "host's body": (4 * MIB, 2**40, lambda n: submitted(size=n)),
    "tool name": (
        64,
        256 * MIB,
        lambda n: Tool.from_schema("x" * n, "", {"type": "object"}, lambda _: ""),
    ),
    "tool result": (256 * KIB, 512 * MIB, lambda n: "[Cut" not in returning("x" * n).content),
    "program's value": (4 * MIB, 64 * MIB, lambda n: computed(f"'x' * {n - 2}")),
    "program's arguments": (4 * MIB, 64 * MIB, lambda n: computed(f"await give(text='x' * {n})")),
    "result for a program": (4 * MIB, 256 * MIB, lambda n: computed("await give()\n1", "x" * n)),
    "event": (32 * MIB, 2**40, one_event),
    "unstreamed response": (32 * MIB, 2**40, whole_body),
    "streamed response": (
        256 * MIB,
        2**40,
        lambda n: streamed(b"", n, chat_streams.says("ok"), b":" + b"x" * 1021 + b"\n\n"),
    ),
    "depth of arguments": (200, 10**6, deep_arguments),
    "file": (20 * MIB, 2**36, lambda n: not told(read, {"path": file_of("f", b"x", n)}).is_error),
    "pattern": (2000, 32 * MIB, lambda n: not told(grep, {"pattern": "x" * n}).is_error),
    "command": (100_000, 32 * MIB, lambda n: not shell("#" * n).is_error),
    "command's output": (
        64 * KIB,
        3 * 2**30,
        lambda n: "left out" not in shell(f"head -c {n} /dev/zero").content,
    ),
    "skill": (200 * KIB, 2**36, lambda n: skill(size=n)),
    "skill's description": (4096, 190_000, lambda n: skill("x" * n)),
    "depth of front matter": (
        32,
        500,
        lambda n: skill(extra=f"a: {'[' * (n - 1)}{']' * (n - 1)}"),
    ),
    "MCP config": (
        16 * MIB,
        2**36,
        lambda n: drover.McpRuntime.from_file(file_of("mcp.json", b'{"servers": {}}', n)),
    ),
    "MCP answer": (32 * MIB, 2**40, mcp_answer),
}
# A stream is measured a network read at a time.
SLACK = {"event": 128 * KIB, "streamed response": 128 * KIB}
SLACK |= {name: 64 for name in ROWS if "program" in name}  # JSON adds a little.


def is_accepted(attempt, size):
    try:
        return attempt(size) is not False
    except DroverError as error:
        assert error.tag != "InternalError" and "MemoryError" not in str(error), error
        assert len(str(error)) < 2000
        return False


@pytest.mark.integration
@pytest.mark.parametrize("name", ROWS)
def test_a_size_is_taken_up_to_its_limit_and_refused_beyond(name, tmp_path):
    # Each of glibc's arenas reserves address space that it may never use.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, __file__, name]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout == "[True, False, False]\n", done.stderr[-2000:]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    limit, far, attempt = ROWS[sys.argv[1]]
    slack = SLACK.get(sys.argv[1], 0)
    print([is_accepted(attempt, size) for size in (limit - slack, limit + slack + 1, far)])
