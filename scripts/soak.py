"""Check that memory, tasks, threads and descriptors stay flat against a faulty provider.

    python scripts/soak.py library [--runs N]
    python scripts/soak.py host [--seconds N]

It prints a sample after each round, and fails if a gauge grew or a run ended as it should not.
"""

import argparse
import contextlib
import multiprocessing
import socket
import sys
import tempfile
from pathlib import Path

import httpx
from soak_gauges import grown
from soak_host import run_host, soak_host
from soak_library import soak_library
from soak_provider import provide


@contextlib.contextmanager
def beside(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def provider():
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
        beside(provide, listener),
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        httpx.get(f"{url}/served", timeout=60)
        yield url
        print("The provider's answers:", httpx.get(f"{url}/served").json())


def samples_of(options, provider_url, db):
    if options.subject == "library":
        yield from soak_library(provider_url, db, options.runs, options.rounds)
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with beside(run_host, provider_url, db, port):
        with httpx.Client(transport=httpx.HTTPTransport(retries=7), timeout=60) as http:
            http.get(f"{url}/gauges")  # Waits for it to listen.
        yield from soak_host(url, options.seconds, options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("subject", choices=["library", "host"])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--rounds", type=int, default=20, choices=range(4, 1000), metavar="N")
    options, samples = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, provider() as url:
        for each in samples_of(options, url, str(Path(folder, "soak.db"))):
            print(", ".join(f"{value:,} {name}" for name, value in each.items()), flush=True)
            samples.append(each)
    if names := grown(samples):
        sys.exit(f"These grew: {', '.join(names)}.")
    print("All stayed flat.")


if __name__ == "__main__":
    main()
