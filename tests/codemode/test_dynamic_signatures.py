"""What the model is told about JavaScript, and mistakes in setting the executor up."""

import asyncio

import pytest

from drover.cloudflare import DynamicWorkerExecutor
from drover_effect import CodeLimits, ConfigError, Signature


def declared(*returns, **values):
    signatures = [Signature(f"f{n}", "", {}, schema) for n, schema in enumerate(returns)]
    return DynamicWorkerExecutor(values).describe(signatures)


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ({}, "unknown"),
        ({"type": ["integer", "null"]}, "number | null"),
        ({"type": "array", "items": {"enum": ["a", 1]}}, 'Array<"a" | 1>'),
        ({"prefixItems": [{"type": "string"}, {"const": True}]}, "[string, true]"),
        ({"type": "object", "additionalProperties": {"type": "number"}}, "Record<string, number>"),
        (
            {"properties": {"a": True, "b-c": {}}, "required": ["a"]},
            '{ a: unknown; "b-c"?: unknown }',
        ),
        ({"properties": {"a": {"description": "x */\ny"}}}, "{ /** x * / y */ a?: unknown }"),
        ({"$ref": "#/$defs/Absent"}, "unknown"),
    ],
)
def test_a_schema_is_written_as_a_type(schema, written):
    assert f"Promise<{written}>;" in declared(schema)


def test_a_recursive_type_is_named_once_and_a_namesake_differently():
    node = {"$ref": "#/$defs/Node"}
    tree = {**node, "$defs": {"Node": {"type": "array", "items": node}}}
    text = declared(tree, tree, {**node, "$defs": {"Node": {"type": "string"}}})
    assert "type Node = Array<Node>;\ntype Node_ = string;\ndeclare" in text
    assert text.count("Promise<Node>") == 2 and text.count("Promise<Node_>") == 1


def test_the_model_is_told_only_the_keys_of_values():
    text = declared(currency="EUR")
    assert "currency: unknown" in text and "EUR" not in text


def test_values_must_be_json():
    with pytest.raises(ConfigError, match="JSON"):
        DynamicWorkerExecutor({"file": object()})


def test_outside_a_bundle_the_error_says_what_is_needed():
    with pytest.raises(ConfigError, match="--code-mode"):
        asyncio.run(DynamicWorkerExecutor().run("", None, CodeLimits()))
