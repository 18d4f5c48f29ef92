"""All of a request but its messages: settings, tools and the answer's schema."""

from drover.models.efforts import nearest_effort
from drover.models.http.encoder import Json
from drover.models.openai_dialect.families import (
    OPENAI_NAME,
    efforts_of,
    refuse_reasoning,
    takes_schemas,
)
from drover.models.openai_dialect.strict_schemas import strict_schema
from drover.models.openai_dialect.tool_schemas import tool_schema
from drover_effect import ConfigError, ModelRequest, ToolDefinition


def request_fields(model: str, request: ModelRequest, at_openai: bool) -> Json:
    settings = request.settings
    if settings.stop:
        raise ConfigError("OpenAI's Responses protocol has no stop sequences. Use openai-chat:.")
    body: Json = {
        "model": model,
        "stream": True,
        "store": False,
        "instructions": request.system_prompt or None,
        "temperature": settings.temperature,
        "max_output_tokens": settings.max_output_tokens,
        **_reasoning(model, settings.reasoning_effort),
    }
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        choice = settings.tool_choice
        is_mode = choice in (None, "auto", "none", "required")
        body["tool_choice"] = choice if is_mode else {"type": "function", "name": choice}
    # At OpenAI a schema leaves calls free. Another server may hold all output to it.
    schema = request.output_schema if at_openai or request.force_output else None
    if schema and takes_schemas(model) and (strict := strict_schema(schema)):
        answer = {"type": "json_schema", "name": "answer", "schema": strict, "strict": True}
        body["text"] = {"format": answer}
    return body


def _reasoning(model: str, wanted: str | None) -> Json:
    if not (efforts := efforts_of(model)):
        return refuse_reasoning(wanted)
    fields: Json = {"reasoning": {"effort": nearest_effort(wanted, efforts)}} if wanted else {}
    if OPENAI_NAME.match(model):
        fields["include"] = ["reasoning.encrypted_content"]
        # Not by default, since an organisation that is not verified is refused summaries.
        if wanted not in (None, "none"):
            fields["reasoning"]["summary"] = "auto"
    return fields


def _tool(tool: ToolDefinition) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool_schema(tool.parameters),
        "strict": False,  # Otherwise the server makes every optional argument required.
    }
