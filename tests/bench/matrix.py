"""Time each feature through each interface, at its usual size and at ten times that."""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
import time
from functools import partial

from many_runs import fill

from drover import SqliteStorage
from tests.bench.figures import print_head, print_row, rounded
from tests.bench.interfaces import INTERFACES
from tests.bench.plans import Plan, following_plans

# Each feature sets an interface up for a size, and gives the work to time.


def tools(via, size):
    return partial(via.run, Plan(steps=4), f"tools-{size}")


def calls(via, size):
    return partial(via.run, Plan(steps=2, calls=size))


def turns(via, size):
    return partial(via.run, Plan(steps=size - 1))


def history(via, size):
    via.run(Plan(steps=size - 1), conversation="long")
    return partial(via.run, Plan(steps=1), conversation="long")


def results(via, size):
    return partial(via.run, Plan(steps=4, result_chars=size))


def deltas(via, size):
    return partial(via.run, Plan(deltas=size))


def readers(via, size):
    return partial(via.run, Plan(steps=2, deltas=200), readers=size)


def subagents(via, size):
    return partial(via.run, Plan(steps=1, calls=size, delegates=True), "lead")


def reading(via, size):
    run_id = via.run(Plan(steps=size - 1))

    def read():
        assert via.turns_of(run_id) == size

    return read


def stored(via, size):
    with SqliteStorage(via.db) as storage:
        asyncio.run(fill(storage, size))

    def run_and_list():
        via.run(Plan(steps=1))
        assert len(via.list_runs()) == 20

    return run_and_list


FEATURES = {
    tools: ("Tools offered, for 5 turns", 20),
    calls: ("Calls in each of 2 turns", 10),
    turns: ("Turns in a run", 20),
    history: ("Turns of history, before 2 more", 50),
    results: ("Characters in each of 4 results", 20_000),
    deltas: ("Deltas in an answer", 800),
    readers: ("Readers of a run with 200 deltas", 5),
    subagents: ("Subagents at once, of 2 turns", 5),
    reading: ("Turns in a run that is read back", 50),
    stored: ("Stored runs, for one more and a listing", 1000),  # Last, since they stay.
}


def cell(feature, pair, sizes, rounds, cpu):
    """The sizes take turns, so that a busy machine slows both alike."""
    works = [feature(via, size) for via, size in zip(pair, sizes, strict=True)]
    samples = [], []
    try:
        for _ in range(1 + rounds):  # The first warms up.
            for via, work, seconds in zip(pair, works, samples, strict=True):
                clock = via.cpu_seconds if cpu else time.perf_counter
                began = clock()
                work()
                seconds.append(clock() - began)
    except NotImplementedError:
        return ""
    average = statistics.mean if cpu else statistics.median  # A host's CPU comes in coarse ticks.
    usual, large = (average(seconds[1:]) * 1000 for seconds in samples)
    return f"{rounded(usual)}, {rounded(large)} ({large / usual:.1f}x)"


def main(features, interfaces, rounds, cpu):
    with following_plans(), contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        pairs = [
            [INTERFACES[name](stack, f"{folder}/{name}-{size}.db") for size in ("usual", "large")]
            for name in interfaces
        ]
        print(f"Milliseconds{' of CPU' * cpu} at the usual size and at ten times that.\n")
        print_head("What grows", "Usual size", *interfaces)
        for feature, (title, size) in FEATURES.items():
            if feature.__name__ in features:
                cells = [cell(feature, pair, (size, size * 10), rounds, cpu) for pair in pairs]
                print_row(title, f"{size:,}", *cells)


if __name__ == "__main__":
    names = [feature.__name__ for feature in FEATURES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=names, default=names)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="steadier on a busy machine")
    main(**vars(parser.parse_args()))
