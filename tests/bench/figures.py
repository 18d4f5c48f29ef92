"""Summing up samples, and printing them as the tables of docs/speed.md."""

import statistics


def medians(rounds):
    """Of each column."""
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def percentiles(seconds):
    cuts = statistics.quantiles(seconds, n=100)
    return f"p50 {cuts[49] * 1000:.2f} ms, p99 {cuts[98] * 1000:.2f} ms"


def rounded(number):
    """About three digits."""
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def print_head(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
