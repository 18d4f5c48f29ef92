"""The real model, and a real llama-server that serves it on loopback."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import httpx
import pytest
from real_programs import chromium, expect, npm_install, open_page  # noqa: F401

from drover.models.local import DEFAULT_MODEL


@pytest.fixture(scope="session")
def weights() -> Path:
    """The folder of the default local model, downloaded if need be."""
    from drover.models.local.weights import fetch

    return fetch(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def gguf_file(weights: Path) -> Path:
    """The same model for llama.cpp, converted once for each revision."""
    from gguf_conversion import convert

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "drover-tests")
    target = cache / f"{weights.name}-q8_0.gguf"
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}.partial")
        convert(weights, partial)
        partial.replace(target)
    return target


@pytest.fixture(scope="session")
def llama_server(gguf_file: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The server's URL, without `/v1`. It speaks Chat Completions, Responses and Messages."""
    program = shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server")
    if not program:
        pytest.fail("Install llama.cpp, and put llama-server on PATH or its path in LLAMA_SERVER.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {
        "--model": gguf_file,
        "--chat-template-file": files("drover.models.local") / "chatml_tools.jinja",
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": 4096,
        "--predict": 256,
        "--temp": 0,
    }
    command = [program, "--offline", "--no-ui", *(str(x) for pair in options.items() for x in pair)]
    log = tmp_path_factory.mktemp("llama-server") / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            url = f"http://127.0.0.1:{port}"
            while not _is_ready(url):
                if server.poll() is not None:
                    pytest.fail(f"llama-server did not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


@pytest.fixture(params=["local:", "openai-chat:smollm2", "openai:smollm2", "anthropic:smollm2"])
def real_model(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """Each name that reaches the real model, with the environment that it needs."""
    if request.param == "local:":
        request.getfixturevalue("weights")
    else:
        url = request.getfixturevalue("llama_server")
        for vendor, base_url in {"OPENAI": f"{url}/v1", "ANTHROPIC": url}.items():
            monkeypatch.setenv(f"{vendor}_BASE_URL", base_url)
            monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
    return request.param


def _is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
