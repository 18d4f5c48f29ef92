"""The `Model` port, on weights that mistral.rs runs on this machine."""

import os
from importlib.util import find_spec

from drover.models.local import process
from drover.models.local.reply import Reply
from drover.models.local.request import encode_request
from drover.models.local.stops import Stops
from drover_effect import Deltas, ModelRequest, ModelResponse, Usage, missing_extra

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_EXTRA = ("mistralrs", "huggingface_hub", "jinja2")


class LocalModel:
    """A chat model in safetensors form, named by a Hugging Face repo id or a folder.

    The first request downloads the weights, if they are not cached, and loads them. They stay
    loaded until `unload()` or the end of the program, shared by all instances that name them.
    `max_tokens` bounds one response. A run's settings win over it and over `temperature`.
    """

    def __init__(
        self, model: str = "", *, temperature: float = 0.0, max_tokens: int = 2048
    ) -> None:
        if not all(map(find_spec, _EXTRA)):
            raise missing_extra("A `local:` model", "local")
        self._model = model or DEFAULT_MODEL
        folder = os.path.expanduser(self._model)
        self._source = os.path.abspath(folder) if os.path.isdir(folder) else folder
        self._sampling = {"temperature": temperature, "max_tokens": max_tokens}

    def __repr__(self) -> str:
        return f"LocalModel({self._model!r})"

    @property
    def name(self) -> str:
        """`local:` and the repo id or folder."""
        return f"local:{self._model}"

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """Generate one response. Cancelling returns at once, and stops the generation."""
        job = self._sampling | encode_request(request)
        reply = Reply(deltas, expect_calls=bool(job["tools"]) and job["schema"] is None)
        stops = Stops(request.settings.stop) if request.settings.stop else None
        with process.worker_for(self._source).submit(job) as receive:
            while True:
                chunk = await receive()
                if response := reply.take(stops.cut(chunk) if stops else chunk):
                    return response

    def price(self, usage: Usage) -> float:
        """It costs nothing."""
        return 0.0

    def unload(self) -> None:
        """Free the weights' memory. Requests under way fail, and the next loads them again."""
        process.stop_worker(self._source)
