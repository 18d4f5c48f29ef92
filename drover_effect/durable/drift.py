"""What has changed since a run, or one of its subagents, began."""

import time
from collections import Counter

from drover_effect.domain.errors import DriftError, ResumeError
from drover_effect.domain.records import Setup
from drover_effect.domain.submissions import Snapshot
from drover_effect.durable.reopening import Reopened
from drover_effect.engine.opening import setup_of
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.plugins.hooks import Hooks


def drift(stored: Setup, current: Setup) -> list[str]:
    found = _in_spec(stored, current)
    for name in ("cwd", "sandbox"):
        if (before := getattr(stored, name)) != (now := getattr(current, name)):
            found.append(f"{name} was {before!r}, and is {now!r}")
    return found + [f"env lacks {name!r}" for name in stored.env if name not in current.env]


def restoration(snapshot: Snapshot, state: RunState) -> list[str]:
    """A restore counts as drift, since the run may have done more than its log now says."""
    if not snapshot.restored_in or snapshot.run.parent_run_id:
        return []
    seconds, milliseconds = divmod(snapshot.restored_in, 1000)
    when = time.strftime(f"%Y-%m-%d %H:%M:%S.{milliseconds:03} UTC", time.gmtime(seconds))
    change = f"the storage was restored at {when}, so it may have had effects that its log lacks"
    return [] if change in state.accepted_drift else [change]


def drifted(run_id: str, changes: list[str]) -> DriftError:
    return DriftError(
        f"Run {run_id!r} has drifted since it began: {'; '.join(changes)}. "
        "Resume it as it was, or pass accept_drift=True."
    )


def drift_below(run: Run, parent: Reopened, hooks: Hooks) -> list[str]:
    """Found before anything is written, so that a refused resume changes nothing."""
    found = []
    for call_id, child in parent.children.items():
        name = parent.state.children[call_id].agent_id
        if child.status == "paused" and (spec := run.kit.agents.get(name)):
            assert child.state.start and child.state.setup
            if (owner := child.state.start.agent_id) != spec.id:
                raise ResumeError(f"Subagent {name!r} belongs to agent {owner!r}, not {spec.id!r}.")
            own = hooks.and_those_of(spec.plugins)
            changes = _in_spec(child.state.setup, setup_of(spec, run.context, own))
            found += [f"subagent {name!r}: {change}" for change in changes]
            found += drift_below(run, child, own)
    return list(dict.fromkeys(found))


def _in_spec(stored: Setup, current: Setup) -> list[str]:
    before, now = stored.spec, current.spec
    return [
        f"{part} was {'added' if part not in before else 'changed' if part in now else 'removed'}"
        for part in sorted(before.keys() | now.keys())
        if before.get(part) != now.get(part)
    ] + [
        f"plugin {name!r} is missing" for name in Counter(stored.plugins) - Counter(current.plugins)
    ]
