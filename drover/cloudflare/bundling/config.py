"""workerd's configuration. It names the variables to pass on, and holds none of their values."""

import ipaddress
import json
import re
from collections.abc import Iterable, Sequence

from drover.cloudflare.settings import COMPATIBILITY_DATE, VARIABLES
from drover.models.anthropic import AnthropicModel
from drover.models.gemini import GeminiModel
from drover.models.presets import OPENAI, PRESETS
from drover_effect import ConfigError

_KINDS = {"mjs": "esModule", "js": "text", "wasm": "wasm", "zip": "data"}
_NETWORKS = ("public", "private", "local")
_RESERVED = ("CONVERSATIONS", "CODE_LOADER")
# Without a limit, a program that hoards memory would end the whole process.
_LOADER = '(name = "CODE_LOADER", workerLoader = (limits = (memoryMb = 128))),'

_TEMPLATE = """\
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "drover", worker = .worker),
    (name = "data", disk = (path = "data", writable = true)),
    (name = "internet", network = (allow = {allow}, tlsOptions = (trustBrowserCas = true))),
  ],
  sockets = [(name = "http", address = "127.0.0.1:{port}", http = (), service = "drover")],
);

const worker :Workerd.Worker = (
  compatibilityDate = "{date}",
  modules = [
    {modules}
  ],
  # The key is part of each object's id. With another, the stored conversations are not found.
  durableObjectNamespaces = [(className = "Conversation", uniqueKey = "drover", enableSql = true)],
  durableObjectStorage = (localDisk = "data"),
  bindings = [
    {bindings}
  ],
);
"""


def check(env: Sequence[str], allow: Sequence[str], port: int) -> None:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in _RESERVED:
            said = name.partition("=")[0]  # What follows may be a secret.
            raise ConfigError(f"--env takes the name of a variable, and no value: {said!r:.80}.")
    for network in set(allow).difference(_NETWORKS):
        try:
            ipaddress.ip_network(network if "/" in network else "")
        except ValueError:
            raise ConfigError(
                f"--allow takes {', '.join(_NETWORKS)} or a range such as 10.0.0.0/8, "
                f"not {network!r:.80}."
            ) from None
    if not 0 <= port <= 65535:
        raise ConfigError(f"The port must be from 0 to 65535, not {port}.")


def config(
    modules: Iterable[str], env: Sequence[str], allow: Sequence[str], port: int, *, code_mode: bool
) -> str:
    """The first of `modules` is the main one."""
    embedded = [
        f'(name = "{name}", {_KINDS[name.rpartition(".")[2]]} = embed "modules/{name}"),'
        for name in modules
    ]
    bindings = [
        '(name = "CONVERSATIONS", durableObjectNamespace = "Conversation"),',
        *([_LOADER] if code_mode else []),
        *(f'(name = "{name}", fromEnvironment = "{name}"),' for name in _variables(env)),
    ]
    return _TEMPLATE.format(
        allow=json.dumps(list(allow)),
        port=port,
        date=COMPATIBILITY_DATE,
        modules="\n    ".join(embedded),
        bindings="\n    ".join(bindings),
    )


def _variables(env: Sequence[str]) -> list[str]:
    providers = (OPENAI, AnthropicModel.provider, GeminiModel.provider, *PRESETS.values())
    of_models = (name for p in providers for name in (p.key_variable, p.base_url_variable))
    return sorted({*VARIABLES, *of_models, *env})
