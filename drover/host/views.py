"""Stored runs, in the shapes of the HTTP API."""

import dataclasses
from typing import Any

from drover.api.shapes import Overview, RunList, RunListing, RunProgress, RunView
from drover_effect import (
    NotFoundError,
    RunError,
    RunReader,
    RunSummary,
    Snapshot,
    StorageError,
    StoragePorts,
    StoredRun,
    Usage,
    conversation_name,
)

_INPUT_CHARS = 200
_ENTRIES_PER_PAGE = 4000  # Reading stops past so many, so a page's cost has a bound.


def listing(run: RunSummary) -> RunListing:
    return RunListing(**_fields(RunListing, run))


def view(run: StoredRun, stored: Snapshot, *, messages: bool) -> RunView:
    return RunView(
        **_fields(
            RunView,
            run,
            is_hosted=stored.is_scheduled,
            cursor=run.events[-1].cursor if run.events else 0,
            messages=run.messages if messages else None,
        )
    )


async def overview(ports: StoragePorts, page: RunList) -> Overview:
    runs, entries = list[RunProgress](), 0
    for listed in page.runs:
        try:
            stored = await ports.find(listed.run_id)
            if entries > _ENTRIES_PER_PAGE:
                return Overview(runs, stored.sequence + 1)
            runs.append(await _progress(ports, stored))
        except NotFoundError:  # It was deleted just now.
            continue
        entries += (stored.last_position or 0) - (stored.first_position or 0)
    return Overview(runs, page.cursor)


async def _progress(ports: StoragePorts, stored: Snapshot) -> RunProgress:
    """A log that cannot be read is that run's error, and hides no other run."""
    known: dict[str, Any] = {"is_hosted": stored.is_scheduled}
    try:
        run = await RunReader(ports, stored.run.run_id).whole()
    except StorageError:
        error = RunError("StorageError", "Its log cannot be read. Check it with `drover verify`.")
        known |= {"input": "", "error": error, "pending": [], "turns": 0, "usage": Usage()}
        return RunProgress(**_fields(RunProgress, stored.run, **known))
    return RunProgress(**_fields(RunProgress, run, **known, input=run.input[:_INPUT_CHARS]))


def _fields(shape: type[RunListing], run: RunSummary, **given: Any) -> dict[str, Any]:
    """Those that are not given are the run's own."""
    given["conversation_id"] = conversation_name(run)
    names = [field.name for field in dataclasses.fields(shape) if field.name not in given]
    return {name: getattr(run, name) for name in names} | given
