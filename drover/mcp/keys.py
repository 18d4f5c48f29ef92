"""Finding the keys among a server's arguments, and in its URL.

Hiding every argument would garble results, since most are paths and names that results repeat.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

_NAME = r"(?:key|token|secret|password|passwd|pwd|auth|authorization|credentials?|sig|signature)"
_FLAG = re.compile(rf"-[\w-]*{_NAME}", re.I)
_NAMED_VALUE = re.compile(rf"""{_NAME}"?\s*[=:]\s*"?(?:(?:Bearer|Basic)\s+)?([^\s&;"]+)""", re.I)
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_RANDOM = re.compile(r"(?=.*\d)\w[\w=-]{23,}")


def keys_in_arguments(arguments: Sequence[str]) -> Iterator[str]:
    for before, argument in itertools.pairwise(["", *arguments]):
        if _FLAG.fullmatch(before) or _RANDOM.fullmatch(argument):
            yield argument
        yield from keys_in_url(argument) if "://" in argument else _NAMED_VALUE.findall(argument)


def keys_in_url(url: str) -> Iterator[str]:
    """Each both as it is written and as the server reads it."""
    segments = re.split("[/?&#]", url.partition("://")[2])[1:]
    random = filter(_RANDOM.fullmatch, (s for s in segments if "=" not in s.rstrip("=")))
    for key in (*_PASSWORD.findall(url), *_NAMED_VALUE.findall(url), *random):
        yield from (key, unquote(key))
