"""Abort after each step of the event loop in turn, with a real HTTP provider on loopback."""

import asyncio
import contextlib
import gc
import itertools
import json
import random
import socket
import time

import anyio
import pytest
import trio

from drover import AbortSignal, AgentSpec, run_agent

STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
END = b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n"


def delta(finish=None, **fields):
    event = json.dumps({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})
    return b"%x\r\ndata: %s\n\n\r\n" % (len(event) + 8, event.encode())


CALLS = [
    {"index": i, "id": name, "function": {"name": name, "arguments": "{}"}}
    for i, name in enumerate(["in_thread", "on_the_loop"])
]
BUSY = b"HTTP/1.1 429 Busy\r\nretry-after: 0\r\ncontent-length: 2\r\n\r\n{}"
TOOLS = STREAM + delta("tool_calls", tool_calls=CALLS) + END
ANSWER = STREAM + delta(content="All ") + delta("stop", content="done.") + END
STALL = STREAM + delta(content="stalled")


def in_thread():
    return "sync"


async def on_the_loop():
    await anyio.lowlevel.checkpoint()
    return "async"


class Provider:
    """It moves only in `step`, so that its answers fall at the same steps on any machine."""

    def __init__(self, listener, replies, chance):
        self.listener, self.replies, self.chance = listener, list(replies), chance
        self.received, self.unsent, self.stalled = {}, {}, set()

    def step(self):
        with contextlib.suppress(BlockingIOError):
            peer, _ = self.listener.accept()
            peer.setblocking(False)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.received[peer], self.unsent[peer] = b"", b""
        for peer in list(self.received):
            try:
                self._send(peer)
                self._receive(peer)
            except BlockingIOError:
                pass
            except ConnectionError:
                peer.close()
                del self.received[peer]
                self.stalled.discard(peer)

    def _send(self, peer):
        if unsent := self.unsent[peer]:
            self.unsent[peer] = unsent[peer.send(unsent[: self.chance.randint(5, 50)]) :]

    def _receive(self, peer):
        if not (data := peer.recv(65536)):
            raise ConnectionError
        self.received[peer] += data
        if self.received[peer].endswith(b"}"):
            self.received[peer], self.unsent[peer] = b"", self.replies.pop(0)
            if self.unsent[peer] is STALL:
                self.stalled.add(peer)

    def wait_until_closed(self, connections):
        deadline = time.monotonic() + 10
        self.step()
        while connections:
            assert time.monotonic() < deadline, "a connection was left open"
            self.step()


def tasks():
    with contextlib.suppress(RuntimeError):
        return asyncio.all_tasks()
    return set(trio.lowlevel.current_root_task().child_nurseries[0].child_tasks)


async def abort_after(steps, spec, provider, chance):
    """Gives the handle, and whether the run had gone as far as it could."""
    before, signal = tasks(), AbortSignal()
    handle = run_agent(spec, "go", signal=signal)
    stalled_for = 0
    for _ in range(steps):
        provider.step()
        stalled_for += any(not provider.unsent[peer] for peer in provider.stalled)
        await anyio.lowlevel.checkpoint()
    was_over = handle.result.done() or stalled_for > 10
    chance.choice([handle.abort, handle.pause, signal.abort])()
    while not handle.result.done():
        provider.step()
        await anyio.lowlevel.checkpoint()
    assert tasks() == before
    provider.wait_until_closed(provider.stalled)
    return handle, was_over


@pytest.mark.parametrize("on_loop", ["asyncio", "trio"], indirect=True)
@pytest.mark.parametrize("replies", [[BUSY, TOOLS, ANSWER], [STALL]], ids=["whole", "stalling"])
def test_abort_at_every_point_ends_the_run_and_leaves_nothing(on_loop, replies, monkeypatch):
    spec = AgentSpec(id="a", model="openai-chat:test", tools=[in_thread, on_the_loop])
    last_seen = set()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        monkeypatch.setenv("no_proxy", "*")
        for steps in itertools.count():
            provider = Provider(listener, replies, random.Random(0))
            point = (steps, spec, provider, random.Random(steps))
            handle, was_over = on_loop(lambda point=point: abort_after(*point))
            provider.wait_until_closed(provider.received)

            result, kinds = handle.result.wait(0), [event.kind for event in handle.events]
            assert result.status == "cancelled" or result.output == "All done.", steps
            assert kinds.index("run_end") == len(kinds) - 1, steps
            asked = [c.call_id for m in result.messages if m.role == "assistant" for c in m.calls]
            assert asked == [m.call_id for m in result.messages if m.role == "tool"], steps
            last_seen.add(kinds[-2])
            if was_over:
                break
    gc.collect()  # Whatever was left unclosed warns now.
    assert last_seen >= {"run_start", "turn_start"}
    # A stream that goes on may be read in one step, so only a stalled one is sure to be cut.
    assert "assistant_delta" in last_seen or replies != [STALL]
    assert replies == [STALL] or last_seen >= {"model_retry", "tool_call_end", "usage"}
