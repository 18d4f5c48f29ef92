"""Nearly valid input. `FUZZ_TIMES=100` tries a hundred times as many cases, with a new seed."""

import copy
import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_TIMES = int(os.environ.get("FUZZ_TIMES", "1"))

ODD_TEXTS = ["", " ", "x", "-1", "1e999", "9" * 20, "9" * 5000, "٣", "²", "\0", "\ud800", "a/../b"]
ODD_TEXTS += ["\x1b[2J", "\n", "%", "~nobody", "${", "{}", "é" * 300]
ODD_VALUES = [None, True, False, 0, -1, 1.5, 2**63, 10**400, float("inf"), float("nan"), *ODD_TEXTS]
ODD_VALUES += [[], {}, [None], [[]], ["x"], [{}], {"x": None}, {"\ud800": 1}]
ODD_VALUES += [json.loads("[" * depth + "]" * depth) for depth in (193, 197, 300)]
_ODD_BYTES = [bytes([byte]) for byte in b"\0\xff\r\n\t \"'\\:,#[]{}&*!|>-=."]
_ODD_BYTES += [b"\xef\xbb\xbf", b"\\ud800", b"[" * 2000, b"9" * 5000, b"\n\n", b"/*", b"\n---\n"]

texts = st.sampled_from(ODD_TEXTS) | st.text(max_size=20)


def cases(count):
    """The same cases each time, unless more are asked for."""
    return settings(
        max_examples=count * _TIMES,
        derandomize=_TIMES == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def altered(draw, value):
    """This JSON, with a few of its parts replaced, removed or repeated."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    for holder, key in draw(st.lists(st.sampled_from(places), min_size=1, max_size=3)):
        if key not in _keys(holder):
            continue
        match draw(st.sampled_from(["replace", "replace", "replace", "remove", "repeat"])):
            case "remove" if holder is not root:
                del holder[key]
            case "repeat" if isinstance(holder, list):
                holder.insert(key, holder[key])
            case _:  # By index, since Hypothesis would hash the values.
                holder[key] = ODD_VALUES[draw(st.integers(0, len(ODD_VALUES) - 1))]
    return root[0]


@st.composite
def garbled(draw, content):
    """These bytes, with a few stretches replaced."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 10, 100]))
        content = content[:start] + draw(st.sampled_from([b"", *_ODD_BYTES])) + content[end:]
    return content


def damaged(value):
    """This JSON as bytes, either altered or garbled."""
    return altered(value).map(as_bytes) | garbled(as_bytes(value))


def as_bytes(value):
    return json.dumps(value).encode()


def _keys(holder):
    return holder if isinstance(holder, dict) else range(len(holder))


def _places(holder):
    for key in _keys(holder):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
