"""The first step of a new stored run."""

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.log import Tail
from drover_effect.domain.messages import Message, UserMessage
from drover_effect.domain.submissions import Submission
from drover_effect.durable.conversations import read_messages
from drover_effect.durable.stored_log import StoredLog, storage_faults
from drover_effect.engine.opening import begin
from drover_effect.engine.run import Run


async def begin_stored(
    run: Run,
    log: StoredLog,
    input: UserMessage,
    history: list[Message],
    *,
    may_continue: bool = False,
    parent: str | None = None,
) -> None:
    """`may_continue` is false where the conversation's id was minted for this run."""
    conversation_id, store = run.context.conversation_id, log.ports.store
    assert conversation_id
    with storage_faults():
        tail = (await store.tail(conversation_id) if may_continue else None) or Tail()
        if tail.position:
            if history:
                raise ConfigError(
                    f"Conversation {conversation_id!r} has a history of its own. "
                    "Pass history= only to a conversation's first run."
                )
            run.state.messages, _ = await read_messages(store, conversation_id, tail.position)
    log.aim(
        Submission(run.context.run_id, conversation_id, run.spec.id, None, parent),
        tail,
        is_new=True,
    )
    await begin(run, input, history)
