"""Finding a model's files: in a folder, in the Hugging Face cache, or by download."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, snapshot_download

from drover_effect import ModelError, printable

_REQUIRED = ["config.json", "tokenizer.json", "tokenizer_config.json"]
_WANTED = ["*.json", "*.jinja", "model*.safetensors"]
_SUBFOLDERS = "*/*"  # They hold the same weights in other formats.
_LONGEST_WAIT_SECONDS = 24 * 60 * 60


def fetch(source: str) -> Path:
    """The folder that holds the model. A complete copy in the cache needs no network."""
    if os.path.isdir(source):
        folder = Path(source)
    elif os.path.isabs(source) or source.startswith("."):
        raise ModelError("there is no such folder.")
    else:
        folder = _cached(source) or _download(source)
    if missing := _missing(folder):
        raise ModelError(f"it has no {missing[0]}. Choose a chat model in safetensors form.")
    return folder


def _snapshot(repo: str, *, offline: bool) -> Path:
    return Path(
        snapshot_download(
            repo, allow_patterns=_WANTED, ignore_patterns=_SUBFOLDERS, local_files_only=offline
        )
    )


def _cached(repo: str) -> Path | None:
    with suppress(OSError, ValueError):
        folder = _snapshot(repo, offline=True)
        if not _missing(folder):
            return folder
    return None


def _download(repo: str) -> Path:
    print(f"Downloading {repo} from Hugging Face, this once.", file=sys.stderr, flush=True)
    # People set years to mean "never", and httpcore2 overflows at 25 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    try:
        return _snapshot(repo, offline=False)
    except Exception as error:
        raise ModelError(
            "it is not a folder, and the download from Hugging Face failed. Check the name and "
            f"the network; a gated model needs HF_TOKEN. ({printable(str(error), 300)})"
        ) from error


def _missing(folder: Path) -> list[str]:
    weights = ["model.safetensors"]
    if (index := folder / "model.safetensors.index.json").is_file():
        weights = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    return [name for name in _REQUIRED + weights if not (folder / name).is_file()]
