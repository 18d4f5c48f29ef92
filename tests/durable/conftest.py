"""Each storage, and short ways to start, crash and resume a run in it."""

import anyio
import pytest
from fault_sweep import wrapped

from drover import (
    RunContext,
    StorageError,
    resume_agent,
    run_agent,
    tool,
)


class Bank:
    """Tools that keep a record of what they did. `then[to]` is what follows the next effect."""

    def __init__(self):
        self.paid, self.keys, self.then = [], [], {}

    def tool(self, name="pay", **flags):
        async def pay(to: str, context: RunContext):
            self.paid.append(to)
            self.keys.append(context.idempotency_key)
            match self.then.pop(to, None):
                case Exception() as error:
                    raise error
                case "hang":
                    await anyio.sleep_forever()
            return f"paid {to}"

        return tool(pay, name=name, **flags)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def start(storage):
    """Runs the stored run `r` as far as it goes."""

    def start(spec, input="Go.", **options):
        options = {"run_id": "r", "storage": storage, **options}
        return run_agent(spec, input, **options).result.wait(30)

    return start


@pytest.fixture
def resume(storage):
    """Resumes the run `r`, with a decision for each pending call that is given one."""

    def resume(spec, *answers, **options):
        if answers:
            pending = storage.get_run("r").pending
            decided = zip(pending, answers, strict=False)
            options["decisions"] = {call.call_id: answer for call, answer in decided if answer}
        return resume_agent(spec, "r", **{"storage": storage, **options}).result.wait(30)

    return resume


@pytest.fixture
def crash(storage, start):
    """Starts the run `r`, and loses it just before it would store a record of this kind."""

    def crash(spec, before, **options):
        async def write(proceed, records):
            if any(record["kind"] == before for record in records):
                raise StorageError("Crashed.")
            await proceed()

        result = start(spec, storage=wrapped(storage, write), **options)
        assert str(result.error) == "StorageError: Crashed."
        return storage.get_run("r")

    return crash


@pytest.fixture
def records(storage):
    """Gives every stored record of the run `r` and its conversation."""
    return lambda: storage.export_conversation(storage.get_run("r").conversation_id)["records"]
