"""Looking services up by type."""

import pytest

from drover_effect.domain.errors import ConfigError
from drover_effect.layers import Context, Layer, Stack


class Db: ...


def test_a_service_is_found_by_its_exact_key():
    db = Db()
    context = Context({Db: db, list[str]: ["a"]})
    assert context[Db] is db
    assert context[list[str]] == ["a"]
    assert Db in context
    assert list[int] not in context


def test_a_missing_service_says_how_to_pass_it():
    with pytest.raises(ConfigError, match=r"Db.*services="):
        Context()[Db]


def test_a_context_does_not_follow_its_mapping():
    services = {}
    context = Context(services)
    services[Db] = Db()
    assert Db not in context


def test_reprs_show_keys_and_no_values():
    layer = Layer.value(str, "secret")
    assert repr(Context({str: "secret", list[str]: ["secret"]})) == "Context(str, list[str])"
    assert repr(layer) == "Layer(str)"
    assert repr(Stack.of(layer)) == "Stack(str)"
