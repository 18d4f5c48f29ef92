"""Gathering a run's tools, before its first step."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.results import RunResult
from drover_effect.domain.spec import AgentSpec
from drover_effect.durable.reopening import read_children
from drover_effect.durable.stored_log import storage_faults
from drover_effect.engine.attempt import Opening, attempt
from drover_effect.engine.opening import never_begin, require_usable
from drover_effect.engine.run import Run
from drover_effect.engine.user_code import call_user_code
from drover_effect.equipment.programs import with_code_bound
from drover_effect.equipment.subagents import task_tool
from drover_effect.ports.supplier import Supplier, Supply
from drover_effect.tools.toolbox import definition_of, tools_by_name


async def perform(run: Run, open_run: Opening) -> RunResult[Any]:
    """Equip a run, and make an attempt at it. Never raises."""
    spec = run.spec
    if run.kit.log:
        run.before_settling = _cancel_children
    is_supplied = spec.subagents or spec.skills or spec.mcp_servers or run.hooks.plugins
    if not (is_supplied or spec.derived.runs_code):
        return await attempt(run, open_run)

    async def equip_and_open(run: Run) -> None:
        equip = functools.partial(_equip, run)
        outcome = await call_user_code(run, equip, True, run.control.cut_unless_pausing())
        if isinstance(error := outcome.error, ConfigError):
            raise error
        if error is not None:
            message = f"A registry, runtime or plugin raised {type(error).__name__}."
            raise ConfigError(f"{message} See the 'drover' logger.") from error
        await (open_run if outcome.finished else never_begin)(run)

    return await attempt(run, equip_and_open)


async def _equip(run: Run) -> None:
    spec, kit = run.spec, run.kit
    _require_suppliers(run, spec)
    if not run.depth:
        await _check_subagents(run, spec, run.meter.counts_cost, set())
    added = [item for plugin in run.hooks.plugins for item in plugin.tools]
    if spec.subagents:
        added.append(task_tool(run, perform))
    tools, instructions = tools_by_name([*run.tools.values(), *added]), []
    for supplier, names in ((kit.skills, spec.skills), (kit.mcp_runtime, spec.mcp_servers)):
        supply = await _supply(supplier, names, list(tools))
        tools = tools_by_name([*tools.values(), *supply.tools]) if supply.tools else tools
        instructions.append(supply.instructions)
    tools = with_code_bound(run, tools)
    run.tools, run.definitions = tools, tuple(map(definition_of, tools.values()))
    run.instructions = "\n\n".join(filter(None, [*instructions, run.instructions]))


async def _supply(supplier: Supplier | None, names: Sequence[str], taken: list[str]) -> Supply:
    return await supplier.supply(names, taken) if supplier and names else Supply()


def _require_suppliers(run: Run, spec: AgentSpec[Any, Any]) -> None:
    options = {"subagents": "agent_registry", "skills": "skills", "mcp_servers": "mcp_runtime"}
    for declared, option in options.items():
        if getattr(spec, declared) and getattr(run.kit, option) is None:
            raise ConfigError(f"Agent {spec.id!r} has {declared}, so the run needs {option}=.")


async def _check_subagents(
    run: Run, parent: AgentSpec[Any, Any], counts_cost: bool, seen: set[tuple[str, bool]]
) -> None:
    """Every agent that the run could reach is checked now, before any has had an effect."""
    for name in parent.subagents:
        if (name, counts_cost) not in seen:
            seen.add((name, counts_cost))
            spec = run.kit.agents[name] = run.kit.agents.get(name) or await _find(run, parent, name)
            is_priced = counts_cost or bool(spec.quota.max_cost_usd)
            try:
                await _check_subagent(run, spec, is_priced)
            except ConfigError as error:
                raise ConfigError(f"Subagent {name!r}: {error}") from error.__cause__
            await _check_subagents(run, spec, is_priced, seen)


async def _find(run: Run, parent: AgentSpec[Any, Any], name: str) -> AgentSpec[Any, Any]:
    assert run.kit.agent_registry
    found = run.kit.agent_registry.resolve(name)
    spec = await found if inspect.isawaitable(found) else found
    if not isinstance(spec, AgentSpec):
        raise ConfigError(
            f"Agent {parent.id!r} has the subagent {name!r}, which agent_registry lacks."
        )
    return spec


async def _check_subagent(run: Run, spec: AgentSpec[Any, Any], counts_cost: bool) -> None:
    """All but its MCP servers, which are not started for a subagent that may never run."""
    _require_suppliers(run, spec)
    added = [item for plugin in spec.plugins for item in plugin.tools]
    tools = tools_by_name([*spec.derived.tools.values(), *added])
    if spec.subagents and "task" in tools:
        raise ConfigError("An agent with subagents cannot have a tool of its own named 'task'.")
    await _supply(run.kit.skills, spec.skills, list(tools))
    await require_usable(run, tools.values(), run.kit.routes_for(spec), counts_cost)


async def _cancel_children(run: Run) -> None:
    """A run that settles leaves no subagent paused, since nothing could resume it."""
    if run.kit.log and run.state.children:
        with storage_faults():
            for child in (await read_children(run.kit.log.ports, run.state)).values():
                await child.cancel()
