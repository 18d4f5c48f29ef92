"""The list, and the agent that edits it."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from drover import AgentSpec, Model, ModelRequest, RunContext, Service, ToolError, tool
from drover.state import State
from drover.testing import Reply, ScriptedModel, call

MOST_ITEMS = 200

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Item(BaseModel, extra="forbid"):
    id: Annotated[str, Field(min_length=1, max_length=300)]
    text: Text
    done: bool = False


class Todos(BaseModel, extra="forbid"):
    items: list[Item] = Field(default=[], max_length=MOST_ITEMS)


def require_unique_ids(todos: Todos, source: object) -> None:
    if len({item.id for item in todos.items}) < len(todos.items):
        raise ValueError("Two items have the same id.")


state = State(Todos, initial=Todos(), validate=require_unique_ids)


@tool(idempotent=True)
def read_list(todos: Service[State[Todos]]) -> Todos:
    """Read the to-do list."""
    return todos.get()


# The item's id is the call's key, so a call that runs again after a crash adds nothing.
@tool(idempotent=True, sequential=True)
def add_item(text: Text, todos: Service[State[Todos]], context: RunContext) -> str:
    """Add one item to the to-do list."""
    new = Item(id=context.idempotency_key, text=text)

    def add(now: Todos) -> Todos:
        if any(item.id == new.id for item in now.items):
            return now
        if len(now.items) >= MOST_ITEMS:
            raise ToolError("The list is full.")
        return Todos(items=[*now.items, new])

    todos.update(add)
    return f"Added {text}."


@tool(idempotent=True, sequential=True)
def finish_item(text: Text, todos: Service[State[Todos]]) -> str:
    """Tick off the item that has this text."""

    def finish(now: Todos) -> Todos:
        found = [item for item in now.items if item.text.casefold() == text.casefold()]
        if not found:
            raise ToolError(f"{text} is not on the list.")
        for item in found:
            item.done = True
        return now

    todos.update(finish)
    return f"Ticked off {text}."


def scripted_reply(request: ModelRequest) -> Reply:
    """Stands in for a model. It knows `add A, B` and `finish A, B`."""
    asked = max(n for n, message in enumerate(request.messages) if message.role == "user")
    if results := [m.content for m in request.messages[asked:] if m.role == "tool"]:
        return " ".join(results)
    verb, _, rest = request.messages[asked].content.strip().partition(" ")
    name = {"add": "add_item", "finish": "finish_item"}.get(verb.lower())
    texts = [text.strip() for text in rest.split(",") if text.strip()]
    if not (name and texts):
        return "I am a script, and know only “add milk, eggs” and “finish milk”."
    return [call(name, text=text) for text in texts]


def agent(model: str | Model | None) -> AgentSpec[str, str]:
    return AgentSpec(
        id="todo",
        model=model or ScriptedModel(scripted_reply),
        system_prompt="You keep a to-do list that people also edit. Answer in one sentence.",
        tools=[read_list, add_item, finish_item],
    )
