"""Running one tool the way that a model would."""

from drover import AgentSpec, ToolCall, run_agent
from drover.testing import ScriptedModel, call


def told(function, arguments=None, **options):
    """What the model is told after it calls `function`, with a dict or with raw JSON text."""

    def reply(request):
        if len(request.messages) > 1:
            return "done"
        name = request.tools[0].name
        raw = isinstance(arguments, str)
        return ToolCall(name, arguments) if raw else call(name, **(arguments or {}))

    spec = AgentSpec(id="a", model=ScriptedModel(reply), tools=[function])
    result = run_agent(spec, "go", **options).result.wait()
    assert result.unwrap() == "done"
    return result.messages[2]


def shown(function):
    """The definition that the model is given."""
    model = ScriptedModel(["done"])
    run_agent(AgentSpec(id="a", model=model, tools=[function]), "go").result.wait().unwrap()
    return model.requests[0].tools[0]


def properties(function):
    return shown(function).parameters["properties"]
