"""The child process: loads one model, and streams a response for each job on its input."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from drover.models.local.generator import Generator
from drover.models.local.weights import fetch
from drover_effect import ConfigError, ModelError, printable

_CONCURRENT_JOBS = 32  # As many as mistral.rs puts in one batch.


class Server:
    """Takes `{"id", "job"}` to start a job and `{"id"}` to drop it."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._output = os.fdopen(os.dup(1), "w")
        self._output_lock = threading.Lock()
        self._wanted: set[int] = set()
        _silence(1)  # mistral.rs logs there.
        self._threads = ThreadPoolExecutor(_CONCURRENT_JOBS)
        self._generator = self._threads.submit(self._load)

    def serve(self) -> None:
        """Return when the parent closes the input, or dies."""
        for line in sys.stdin.buffer:
            if not line.endswith(b"\n"):
                return
            order = json.loads(line)
            if "job" in order:
                self._wanted.add(order["id"])
                self._threads.submit(self._generate, order["id"], order["job"])
            else:
                self._wanted.discard(order["id"])

    def _load(self) -> Generator:
        try:
            folder = fetch(self._source)
            _silence(2)  # Only the download has anything to show.
            return Generator(folder)
        except BaseException as error:  # A panic in Rust is not an Exception.
            self._send(error=self._explain("could not be loaded", error))
            os._exit(1)

    def _generate(self, job_id: int, job: dict[str, Any]) -> None:
        try:
            generator = self._generator.result()
            if job_id not in self._wanted:
                return
            for chunk in generator.stream(job):
                if job_id not in self._wanted:
                    return  # Dropping the stream is what stops the generation.
                self._send(id=job_id, **chunk)
                if chunk["finish"]:
                    return
            raise ModelError("its response ended early.")
        except BaseException as error:
            message = self._explain("failed", error)
            self._send(
                id=job_id,
                error=message,
                config=isinstance(error, ConfigError),
                overflow=getattr(error, "context_exceeded", False),
            )

    def _explain(self, what: str, error: BaseException) -> str:
        return f"The local model {self._source!r} {what}: {printable(str(error) or repr(error))}"

    def _send(self, **chunk: Any) -> None:
        with self._output_lock:
            print(json.dumps(chunk), file=self._output, flush=True)


def _silence(descriptor: int) -> None:
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), descriptor)


if __name__ == "__main__":
    Server(sys.argv[1]).serve()
    os._exit(0)  # Wait for no download and no generation.
