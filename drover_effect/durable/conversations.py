"""The messages of a conversation's settled runs, from a checkpoint where there is one."""

import contextlib
import hashlib

from drover_effect.domain.errors import StorageError
from drover_effect.domain.log import Entry, Tail
from drover_effect.domain.messages import Message
from drover_effect.domain.text import dump_json
from drover_effect.domain.validation import Invalid, validated
from drover_effect.durable.replay import Replay
from drover_effect.engine.history import message_list
from drover_effect.engine.state import RunState
from drover_effect.ports.store import ConversationStore

# A checkpoint is as large as its messages. Writing one only when the log has grown by a share
# keeps the total that is written in proportion to the log.
_FEWEST_ENTRIES = 64
_GROWTH = 1 / 16
_SEAL_BYTES = 32


async def read_messages(
    store: ConversationStore, conversation_id: str, until: int
) -> tuple[list[Message], Replay]:
    """The messages up to the position `until`, and the replay that stands there."""
    messages, start = await _from_checkpoint(store, conversation_id, until)
    replay = Replay(store, conversation_id, start)
    state = RunState("", messages)
    while entries := await replay.page(until):
        for record in replay.records(entries):
            if record.kind == "run_started":
                state = RunState(record.run_id, state.for_next_run())
            state.apply(record)
    messages = state.for_next_run()
    between_runs = state.end is not None and state.end.status != "paused"
    if between_runs and until - start.position >= max(_FEWEST_ENTRIES, until * _GROWTH):
        body = dump_json(messages)
        with contextlib.suppress(StorageError):
            sealed = Entry(replay.tail, _seal(replay.tail, body) + body)
            await store.save_checkpoint(conversation_id, sealed)
    return messages, replay


async def _from_checkpoint(
    store: ConversationStore, conversation_id: str, until: int
) -> tuple[list[Message], Tail]:
    """A checkpoint that is missing or wrong only costs time."""
    with contextlib.suppress(StorageError, Invalid, TypeError):
        checkpoint = await store.checkpoint(conversation_id) if until >= _FEWEST_ENTRIES else None
        if checkpoint and checkpoint.tail.position <= until:
            seal, body = checkpoint.body[:_SEAL_BYTES], checkpoint.body[_SEAL_BYTES:]
            if seal == _seal(checkpoint.tail, body):
                return validated(message_list().validate_json, body), checkpoint.tail
    return [], Tail()


def _seal(tail: Tail, body: bytes) -> bytes:
    return hashlib.sha256(b"%d:" % tail.position + tail.digest + body).digest()
