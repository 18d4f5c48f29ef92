"""A file or setting that a user wrote is either read, or refused with a `ConfigError`."""

import contextlib
import os
from unittest import mock

import pytest
from fuzzing import cases, damaged, garbled, texts
from hypothesis import example, given
from hypothesis import strategies as st

from drover import ConfigError, McpRuntime, PostgresStorage, SkillRegistry
from drover.cloudflare.bundling import config as workerd
from drover.cloudflare.settings import VARIABLES, Settings
from drover.host import HostSettings

pytestmark = pytest.mark.integration

SKILL = b"""---
name: refunds
description: Use when: a customer wants
  money back # and why
metadata: {owner: &team "billing", also: *team}
notes: |
  Two
  lines.
---
Read the policy.
"""
HOST = b"""db = "runs.db"
roles = ["api", "worker"]
origins = "https://a.example, https://b.example"
port = 8000
drain_seconds = 1.5
[quotas]
tenant = 10
"""
SERVERS = {
    "files": {"command": "npx", "args": ["${HOME}", 1], "env": {"A": "${B:-c}"}, "cwd": "."},
    "web": {"type": "http", "url": "https://a.example/mcp?k=1", "headers": {"A": "b"}},
    "guarded": {"command": "x", "tools": ["a"], "needs_approval": ["a"], "idle_timeout": 5},
}
HOST_VARIABLES = [
    f"DROVER_{name}".upper() for name in [*HostSettings.model_fields, "quotas__total"]
]

refusal = contextlib.suppress(ConfigError)


@cases(50)
@given(garbled(SKILL))
def test_a_skill_is_either_usable_or_a_problem(tmp_path, content):
    (folder := tmp_path / "refunds").mkdir(exist_ok=True)
    (folder / "SKILL.md").write_bytes(content)
    registry = SkillRegistry(tmp_path)
    assert len(registry.skills) + len(registry.problems) == 1


@cases(50)
@given(damaged({"mcpServers": SERVERS}))
def test_an_mcp_config(tmp_path, content):
    (path := tmp_path / "mcp.json").write_bytes(content)
    with refusal:
        for server in McpRuntime.from_file(path).servers.values():
            assert server.without_secrets("!") == "!"


@cases(30)
@given(garbled(HOST))
@example(b"port = " + b"9" * 5000)
@example(b"roles = " + b"[" * 2000)
def test_a_hosts_file(tmp_path, content):
    (path := tmp_path / "drover.toml").write_bytes(content)
    with refusal:
        assert HostSettings(config=path).workers == 100


@cases(30)
@given(st.sampled_from(HOST_VARIABLES), texts | garbled(b'{"total": 1}').map(os.fsdecode))
def test_a_hosts_variables(name, value):
    passable = value.replace("\0", "").replace("\ud800", "\udcff")
    with mock.patch.dict(os.environ, {name: passable}), refusal:
        assert HostSettings().quotas.total >= 1


@cases(30)
@given(st.dictionaries(st.sampled_from(VARIABLES), texts))
def test_a_workers_variables(variables):
    with refusal:
        assert Settings.read(variables).max_body_bytes >= 1


@cases(30)
@given(garbled(b"MY_KEY").map(os.fsdecode), garbled(b"10.0.0.0/8").map(os.fsdecode), st.booleans())
def test_no_option_of_a_bundle_breaks_out_of_its_quotes(name, network, is_name):
    env, allow = ([name], []) if is_name else ([], [network])
    with refusal:
        workerd.check(env, allow, 8000)
        assert not set("".join(env + allow)) & set('"\\\n')


@cases(30)
@given(garbled(b"word").map(os.fsdecode))
def test_a_database_url_never_shows_its_password(middle):
    """Nothing connects until a storage is used."""
    try:
        shown = repr(PostgresStorage(f"postgresql://ada:opening{middle}closing@127.0.0.1:1/db"))
    except ConfigError as error:
        shown = str(error)
    assert "opening" not in shown and "closing" not in shown
