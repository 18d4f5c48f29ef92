"""`LocalModel` and its real worker process, with a stand-in for mistral.rs and no weights."""

import json
import os
import subprocess
import sys
import textwrap

import anyio
import pytest

from drover.models.local import DEFAULT_MODEL, LocalModel
from drover_effect import (
    ConfigError,
    Media,
    ModelError,
    ModelRequest,
    ModelSettings,
    Text,
    ToolDefinition,
    Usage,
    UserMessage,
)

pytestmark = pytest.mark.anyio

# It acts on words in the prompt, and notes what happens in files beside itself.
STAND_IN = """
import json, os, sys, time
from pathlib import Path
from types import SimpleNamespace as Object

HERE = Path(__file__).parent
Which, ToolChoice, ChatCompletionRequest = Object(Plain=dict), Object(Auto="auto"), dict

def chunk(text, finish=None):
    delta = Object(content=text, reasoning_content=None, tool_calls=None)
    usage = finish and Object(prompt_tokens=5, completion_tokens=2)
    return Object(choices=[Object(delta=delta, finish_reason=finish)], usage=usage)

class Runner:
    def __init__(self, which, **options):
        print("noise", flush=True)
        print("noise", file=sys.stderr, flush=True)
        with open(HERE / "loads", "a") as loads:
            loads.write("x")
        while (HERE / "slow").exists():
            time.sleep(0.01)
        if (HERE / "corrupt").exists():
            raise ValueError("bad tensor")

    def send_chat_completion_request(self, request):
        prompt = request["messages"][0]["content"]
        if "crash" in prompt:
            os._exit(9)
        try:
            while "forever" in prompt:
                yield chunk("on ")
                time.sleep(0.01)
        except GeneratorExit:
            (HERE / "stopped").touch()
            raise
        if "sampling" in prompt:
            sampling = [request[name] for name in ("temperature", "max_tokens", "stop_seqs")]
            yield chunk(json.dumps(sampling), "stop")
        if "options" in prompt:
            yield chunk(json.dumps(sorted(request.keys() & {"grammar", "tool_schemas"})), "stop")
        yield chunk(prompt.split("\\n")[-3].removesuffix("<|im_end|>"))
        yield chunk("!", "stop")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "mistralrs.py").write_text(STAND_IN)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).touch()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": "<|im_start|>"}))
    yield tmp_path
    LocalModel(str(tmp_path)).unload()


class Heard(list):
    text = thinking = list.append


async def ask(source, text, heard=None, **request):
    request = ModelRequest("", [UserMessage(text)], **request)
    response = await LocalModel(str(source)).respond(request, Heard() if heard is None else heard)
    return "".join(part.text for part in response.parts if isinstance(part, Text))


async def until(condition):
    while not condition():
        await anyio.sleep(0.01)


def test_the_name_gives_the_model():
    assert LocalModel("").name == f"local:{DEFAULT_MODEL}"
    assert LocalModel("a/b").name == "local:a/b"


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(ConfigError, match=r'pip install "drover-agents\[local\]"'):
        LocalModel()


async def test_racing_requests_share_one_quiet_load(folder, capfd):
    heard = {str(number): Heard() for number in range(40)}
    async with anyio.create_task_group() as tasks:
        for text in heard:
            tasks.start_soon(ask, folder, text, heard[text])

    assert heard == {text: [text, "!"] for text in heard}
    assert (folder / "loads").read_text() == "x"
    assert capfd.readouterr() == ("", "")


async def test_the_schema_is_a_grammar_only_when_forced(folder):
    request = {"tools": [ToolDefinition("f", "", {})], "output_schema": {"type": "object"}}
    assert await ask(folder, "options", **request) == '["tool_schemas"]'
    assert await ask(folder, "options", **request, force_output=True) == '["grammar"]'


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_settings_win_over_the_models_own(folder):
    settings = ModelSettings(temperature=0.5, max_output_tokens=7, stop=['"'], tool_choice="none")
    assert await ask(folder, "sampling") == "[0.0, 2048, null]"
    assert await ask(folder, "sampling", settings=settings) == "[0.5, 7, ["
    assert await ask(folder, "hello", settings=ModelSettings(stop=["x", "lo!"])) == "hel"
    assert await ask(folder, "hello", settings=ModelSettings(stop=["lo?"])) == "hello!"
    assert (
        await ask(folder, "options", settings=settings, tools=[ToolDefinition("f", "", {})]) == "[]"
    )
    with pytest.raises(ConfigError, match="reasoning_effort"):
        await ask(folder, "hello", settings=ModelSettings(reasoning_effort="high"))


@pytest.mark.parametrize(
    "setting",
    [{"tool_choice": "required"}, {"extra_body": {"a": 1}}, {"extra_headers": {"a": "b"}}],
)
async def test_a_setting_that_cannot_apply_is_refused(folder, setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        await ask(folder, "hello", settings=ModelSettings(**setting))


async def test_media_is_refused(folder):
    request = ModelRequest("", [UserMessage("See.", (Media.from_bytes(b"x", "image/png"),))])
    with pytest.raises(ConfigError, match="no images"):
        await LocalModel(str(folder)).respond(request, Heard())


def test_it_is_free():
    assert LocalModel().price(Usage(5, 2)) == 0


async def test_cancelling_waits_for_no_load_and_stops_the_generation(folder):
    (folder / "slow").touch()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask, folder, "hello")
        await until((folder / "loads").exists)
        tasks.cancel_scope.cancel()
    (folder / "slow").unlink()

    heard = Heard()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask, folder, "forever", heard)
        await until(lambda: heard)
        tasks.cancel_scope.cancel()
    await until((folder / "stopped").exists)

    assert await ask(folder, "again") == "again!"


async def test_a_failed_load_or_a_crash_is_an_error_and_the_next_request_starts_afresh(folder):
    (folder / "corrupt").touch()
    with pytest.raises(ModelError, match="could not be loaded: bad tensor"):
        await ask(folder, "hello")
    (folder / "corrupt").unlink()
    with pytest.raises(ModelError, match="ended with status 9"):
        await ask(folder, "crash")
    assert await ask(folder, "hello") == "hello!"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_model_that_cannot_be_fetched_says_why(folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(folder / "cache"))
    (folder / "model.safetensors").unlink()

    for source, reason in {
        folder: r"has no model\.safetensors",
        folder / "absent": "no such folder",
        "some/model": "download from Hugging Face failed",
    }.items():
        with pytest.raises(ModelError, match=reason):
            await ask(source, "hello")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_works_after_a_fork_and_exits_quietly_in_mid_generation(folder):
    program = """
        import asyncio, os, sys, threading, warnings
        from drover.models.local import LocalModel
        from drover_effect import ModelRequest, UserMessage

        class Heard(threading.Event):
            def text(self, piece):
                self.set()

        def ask(text, heard):
            request = ModelRequest("", [UserMessage(text)])
            return asyncio.run(LocalModel(".").respond(request, heard)).parts[0].text

        heard = Heard()
        threading.Thread(target=ask, args=["forever", heard], daemon=True).start()
        heard.wait()
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        if os.fork() == 0:
            print(ask("child", Heard()), flush=True)
            os._exit(0)
        os.wait()
        print(ask("parent", Heard()))
    """
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(program)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "child!\nparent!\n", "")
