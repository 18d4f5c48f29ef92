"""Images and PDFs, for a run's input and for tool results."""

import base64
import os
import re
from dataclasses import field
from pathlib import PurePath

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError
from drover_effect.domain.frozen import frozen

_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}


@frozen
class Media:
    """A PNG, JPEG, GIF or WebP image, or a PDF. It has base64 `data`, or a `url` for the provider.

    Pass it in `attachments=`, or return it from a tool, alone or in a list with other values.
    """

    media_type: str
    data: str = field(default="", repr=False)
    url: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        if self.media_type not in _TYPES.values():
            known = ", ".join(dict.fromkeys(_TYPES.values()))
            raise ConfigError(f"A media type is one of {known}; not {self.media_type!r:.80}.")
        if not (isinstance(self.data, str) and bool(self.data) != bool(self.url)):
            raise ConfigError("Media needs content: use Media.from_bytes, from_path or from_url.")
        if not _BASE64.fullmatch(self.data[:1024]):
            raise ConfigError("Media's data is base64. For a file, use Media.from_path.")
        if self.url and not self.url.startswith(("https://", "http://")):
            raise ConfigError("A media URL begins with https:// or http://.")
        _require_within_limit(len(self.data) * 3 // 4 - 2)

    @classmethod
    def from_bytes(cls, content: bytes, media_type: str, *, name: str = "") -> "Media":
        _require_within_limit(len(content))
        return cls(media_type, base64.b64encode(content).decode(), name=name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> "Media":
        """Read a file now. By default, its suffix gives the type."""
        media_type, name = media_type or _type_of(os.fspath(path)), PurePath(path).name
        with open(path, "rb") as file:
            return cls.from_bytes(file.read(limits.MEDIA_BYTES + 1), media_type, name=name)

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None) -> "Media":
        """The provider fetches it; drover never does. By default, its suffix gives the type."""
        return cls(media_type or _type_of(url.partition("?")[0].partition("#")[0]), url=url)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def as_url(self) -> str:
        """Its URL, or its content as a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


def _type_of(name: str) -> str:
    suffix = PurePath(name).suffix.lower()
    if suffix not in _TYPES:
        raise ConfigError(
            f"Media ends in {', '.join(_TYPES)}, not {suffix!r:.40}. Pass media_type."
        )
    return _TYPES[suffix]


def _require_within_limit(size: int) -> None:
    if size > limits.MEDIA_BYTES:
        raise ConfigError(f"An image or PDF is at most {limits.MEDIA_BYTES // limits.MIB} MiB.")
