"""A conversation carries its history, and a checkpoint only ever saves time."""

import dataclasses

import anyio
import pytest
from stored_agents import answer, gated, stepper

from drover import Approve, Storage, StorageError, resume_agent
from drover_effect import Entry, Tail


class Watched:
    """A store that counts the entries read, and lets a test alter its checkpoints."""

    def __init__(self, storage, alter=lambda checkpoint: checkpoint):
        self._store, self._alter, self.entries_read = storage.ports.store, alter, 0
        self.storage = Storage(dataclasses.replace(storage.ports, store=self))

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def read(self, *arguments):
        entries = await self._store.read(*arguments)
        self.entries_read += len(entries)
        return entries

    async def checkpoint(self, conversation_id):
        return self._alter(await self._store.checkpoint(conversation_id))


@pytest.fixture
def history(storage):
    """The messages of a long conversation, "c", which has a checkpoint."""
    answer(storage, stepper(50), run_id="first", conversation_id="c")
    return answer(storage, stepper(1), conversation_id="c").messages


def test_a_long_conversation_opens_and_resumes_from_its_checkpoint(storage, history):
    store = Watched(storage)
    paused = answer(store.storage, gated(), run_id="r", conversation_id="c")
    decisions = {paused.pending[0].call_id: Approve()}
    result = resume_agent(gated(), "r", storage=store.storage, decisions=decisions).result.wait()
    assert result.messages[:-4] == history and result.status == "success"
    assert store.entries_read < 15
    assert storage.get_run("first").messages == history[:-4]


def unreadable(checkpoint):
    raise StorageError("It cannot be read.")


@pytest.mark.parametrize(
    "alter",
    [
        lambda checkpoint: None,
        unreadable,
        lambda checkpoint: Entry(checkpoint.tail, checkpoint.body.replace(b"step 7", b"step 8")),
        lambda checkpoint: Entry(checkpoint.tail, checkpoint.body[:-9]),
        lambda checkpoint: Entry(checkpoint.tail, "text"),
        lambda checkpoint: Entry(Tail(70, checkpoint.tail.digest), checkpoint.body),
        lambda checkpoint: Entry(Tail(9999, checkpoint.tail.digest), checkpoint.body),
    ],
    ids=["missing", "unreadable", "altered", "cut", "text", "misplaced", "ahead"],
)
def test_a_bad_checkpoint_only_costs_time(alter, storage, history):
    store = Watched(storage, alter)
    assert answer(store.storage, conversation_id="c").messages[:-2] == history
    assert store.entries_read > 100


def test_a_stale_checkpoint_is_caught_up_and_then_replaced(storage, history):
    stale = anyio.run(storage.ports.store.checkpoint, "c")
    later = answer(storage, stepper(50), conversation_id="c").messages
    assert answer(storage, conversation_id="c").messages[:-2] == later
    assert anyio.run(storage.ports.store.checkpoint, "c").tail.position > stale.tail.position + 100


def test_a_checkpoint_that_cannot_be_saved_does_not_stop_a_run(storage):
    async def save_checkpoint(*_):
        raise StorageError("The disk is full.")

    history = answer(storage, stepper(50), conversation_id="c").messages
    store = Watched(storage)
    store.save_checkpoint = save_checkpoint
    assert answer(store.storage, conversation_id="c").messages[:-2] == history


def test_a_busy_conversation_is_not_checkpointed_in_mid_run(storage):
    async def intrude(n):
        if n == 40:
            assert (await anyio.to_thread.run_sync(start)).error.tag == "ConversationBusyError"

    def start():
        return answer(storage, conversation_id="c")

    history = answer(storage, stepper(42, intrude), conversation_id="c").messages
    assert not any(message.is_error for message in history if message.role == "tool")
    assert start().messages[:-2] == history
