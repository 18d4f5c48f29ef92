"""A loopback provider that costs little, in a process of its own, so its CPU is not counted."""

import asyncio
import contextlib
import multiprocessing
import resource
import socket
from types import SimpleNamespace

_HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
_BACKLOG = 2048
_processes = multiprocessing.get_context("spawn")


def chunked(events):
    """A whole response, with an HTTP chunk for each event."""
    return _HEAD + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in [*events, b""])


class InTurn:
    """Gives these replies in order, round and round. Each is a list of events."""

    def __init__(self, replies):
        self._responses = [chunked(reply) for reply in replies]
        self._given = 0

    async def __call__(self, _body):
        self._given += 1
        return self._responses[(self._given - 1) % len(self._responses)]


@contextlib.contextmanager
def provider(respond):
    """Serves `await respond(body)`. Gives its `url`, and the bytes of bodies it has `received`."""
    received = _processes.RawValue("q", 0)
    with socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = _processes.Process(target=_serve, args=(listener, respond, received), daemon=True)
        process.start()
    try:
        yield SimpleNamespace(url=url, received=received)
    finally:
        process.kill()
        process.join()


def allow_many_sockets():
    """For this process, and those that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, _BACKLOG), hard))


def _serve(listener, respond, received):
    async def answer(reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(headers.split(b"content-length:")[1].split()[0])
                received.value += length
                writer.write(await respond(await reader.readexactly(length)))

    async def main():
        server = await asyncio.start_server(answer, sock=listener, backlog=_BACKLOG)
        await server.serve_forever()

    asyncio.run(main())
