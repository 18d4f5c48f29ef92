"""What a process holds, and whether that stayed flat."""

import asyncio
import functools
import gc
import statistics
import sys

import psutil
import pydantic_core
import trio

# How far each may rise. Pools of connections and threads fill and drain, which is not growth.
SLACK = {"MiB": 8, "blocks": 10_000, "tasks": 4, "threads": 4, "descriptors": 16}


@functools.cache
def fill_string_cache():
    """pydantic keeps 16,384 of the strings it has parsed. Filling up looks like a leak."""
    pydantic_core.from_json(pydantic_core.to_json([f"{n:x}" for n in range(100_000)]))


def sample():
    """`blocks` counts Python's small allocations, so it shows a leak long before `MiB` does."""
    fill_string_cache()
    gc.collect()
    process = psutil.Process()
    return {
        "MiB": round(process.memory_info().rss / 2**20),
        "blocks": sys.getallocatedblocks(),
        "tasks": sum(type(each) in (asyncio.Task, trio.lowlevel.Task) for each in gc.get_objects()),
        "threads": process.num_threads(),
        "descriptors": process.num_fds(),
    }


def grown(samples):
    """The gauges that are usually higher in the last quarter than they ever were in the second.

    The first quarter is for caches to fill.
    """
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return [
        name
        for name, slack in SLACK.items()
        if statistics.median(each[name] for each in late)
        > max(each[name] for each in early) + slack
    ]
