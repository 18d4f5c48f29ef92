"""What runs inside workerd to try an object's storage."""

import asyncio
import logging
import os

import anyio
import fault_sweep

from drover import AgentSpec, StorageError, run_agent
from drover.cloudflare.platform.interop import abort
from drover.cloudflare.platform.storage import ObjectDatabase, ObjectStorage
from drover.testing import ScriptedModel, conformance

MIB = 1024 * 1024
PUT = "INSERT INTO payloads VALUES (?, ?) ON CONFLICT (run) DO UPDATE SET body = excluded.body"


def _executor(here):
    database = ObjectDatabase(here.ctx.storage)
    return lambda *statement: database.write(lambda sql: sql.all(*statement))


async def conform(here, case):
    await conformance.CASES[int(case)](ObjectStorage(here.ctx.storage).ports)
    return conformance.CASES[int(case)].__name__


async def sweep(here, name, reach):
    logging.getLogger("drover").setLevel(logging.CRITICAL)
    return await fault_sweep.sweep(lambda: ObjectStorage(here.ctx.storage), name, int(reach))


async def large_run(here):
    storage, text = ObjectStorage(here.ctx.storage), os.urandom(3 * MIB).hex()
    spec = AgentSpec(id="a", model=ScriptedModel(["Read."]))
    (await run_agent(spec, text, run_id="r", storage=storage).result).unwrap()
    run = await storage.aio.get_run("r")
    await storage.aio.delete_conversation(run.conversation_id)
    return run.messages[0].content == text, await _executor(here)("SELECT place FROM pieces")


async def pieces(here):
    """How many there are after each change to a body."""
    execute, counts = _executor(here), []
    for statement, body in [
        (PUT, os.urandom(3 * MIB)),
        (PUT, os.urandom(MIB + 1)),
        ("INSERT INTO payloads VALUES (?, ?) ON CONFLICT DO NOTHING", os.urandom(3 * MIB)),
        (PUT, b"\xffdrover:pieces:0123456789abcdef"),
        (PUT, b""),
    ]:
        await execute(statement, 1, body)
        assert statement != PUT or await execute("SELECT body FROM payloads") == [(body,)]
        counts.append(len(await execute("SELECT place FROM pieces")))
    return counts


async def values(here):
    execute, name = _executor(here), "\ufeffa\0b\U0001f600"
    insert = "INSERT INTO conversations VALUES (1, ?, 0, ?, 0.5, 0, x'', NULL)"
    await execute(insert, name, 2**62 + 1)
    assert not await execute("SELECT 1 FROM conversations WHERE token = ?", 2**62)
    names = [*map(str, range(499)), name]
    return await execute(
        f"""SELECT conversation_id, token, lease_until, owner FROM conversations
        WHERE key = ? AND conversation_id IN ({", ".join("?" * 500)}) AND token = ?""",
        *(1, *names, 2**62 + 1),
    )


async def one_of_three_fails(here):
    database = ObjectDatabase(here.ctx.storage)

    async def put(sql, key):
        await sql.all(PUT, key, b"")
        if key == 0:
            await sql.all("SELECT * FROM nowhere")

    writes = (database.write(lambda sql, key=key: put(sql, key)) for key in range(3))
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    return [type(outcome).__name__ for outcome in outcomes], await keys(here)


async def cancelled_write(here):
    execute = _executor(here)
    with anyio.CancelScope() as scope:
        scope.cancel()
        return await execute(f"{PUT} RETURNING run", 7, b"")


async def write_and_abort(here):
    await _executor(here)(PUT, 7, b"")
    await abort(here.ctx, "On purpose.")


async def keys(here):
    return await ObjectDatabase(here.ctx.storage).read(
        lambda sql: sql.all("SELECT run FROM payloads")
    )


async def tables(here):
    return here.ctx.storage.sql.exec("SELECT count(*) AS n FROM sqlite_master").one().n


async def newer_format(here):
    await _executor(here)("UPDATE drover_format SET version = 999")
    try:
        await keys(here)
    except StorageError as error:
        return str(error)


PROBES = globals()
