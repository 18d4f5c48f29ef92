"""Servers from code, and from the JSON that editors write."""

import pytest

from drover import ConfigError, run_agent
from drover.mcp import HttpServer, McpRuntime, StdioServer

VS_CODE = """{
  // A comment, and a "quote".
  "servers": {
    "files": {"type": "stdio", "command": "npx", "args": ["${workspaceFolder}", 80, "a,]",],
              "env": {"KEY": "${env:KEY}", "MODE": "${UNSET_MODE:-safe}"}, "autoApprove": ["x"]},
    /* Another. */
    "web": {"type": "http", "url": "https://example.com//mcp", "headers": {"K": "${input:key}"}},
  },
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file_is_read(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("KEY", "${not-again}")
    file = tmp_path / ".vscode" / "mcp.json"
    file.parent.mkdir()
    file.write_text(VS_CODE, encoding)
    options = {"web": {"needs_approval": True}}
    runtime = McpRuntime.from_file(file, variables={"input:key": "k"}, options=options)
    env = {"KEY": "${not-again}", "MODE": "safe"}
    assert runtime.servers == {
        "files": StdioServer("npx", [tmp_path, "80", "a,]"], env=env),
        "web": HttpServer("https://example.com//mcp", headers={"K": "k"}, needs_approval=True),
    }


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "x", "disabled": True}, "disabled"),
        ({"command": "${UNSET_PROGRAM}"}, "UNSET_PROGRAM is not set"),
        ({"command": "x", "args": "-y"}, "args must be a list"),
        ({"command": "x", "needsApproval": True}, "Write 'needs_approval'"),
        ({"command": "x", "needs_approval": "pay"}, "list of tool names"),
        ({"command": "x", "disabledTools": ["pay"]}, "not supported"),
        ({"command": "x", "idle_timeout": 0}, "above 0"),
        ({"type": "sse", "url": "https://example.com"}, "'sse'"),
        ({"url": "example.com"}, "https://"),
        ({"url": "https://example.com", "headers": {"K": "a\nb"}}, "one line"),
        ({}, "needs a command"),
    ],
)
def test_an_unusable_entry_fails_only_the_runs_that_name_it(agent, entry, cause):
    runtime = McpRuntime.from_config({"mcpServers": {"bad": entry, "good": {"command": "x"}}})
    assert list(runtime.servers) == ["good"]
    error = run_agent(agent(mcp_servers=["bad"]), "Go.", mcp_runtime=runtime).result.wait().error
    assert error.tag == "ConfigError" and cause in error.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [("/*\n*/ {]", "line 2"), ("[]", "mcpServers"), ('{"a": 1, "a": 2}', "two values")],
)
def test_a_broken_file_is_refused(tmp_path, text, cause):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        McpRuntime.from_file(tmp_path / "mcp.json")


def test_pasted_spaces_and_quoted_numbers_are_understood():
    entry = {"url": " http://a.test ", "headers": {"K": "Bearer\xa0k\n"}, "idle_timeout": "30"}
    runtime = McpRuntime.from_config({"mcpServers": {"web": entry}})
    expected = HttpServer("http://a.test", headers={"K": "Bearer k"}, idle_timeout=30)
    assert runtime.servers == {"web": expected}


def test_options_for_an_unknown_server_are_refused():
    with pytest.raises(ConfigError, match="'bank'"):
        McpRuntime.from_config({"mcpServers": {}}, options={"bank": {"needs_approval": True}})


def test_a_run_that_names_an_unknown_server_is_refused(agent):
    handle = run_agent(agent(mcp_servers=["bank"]), "Go.", mcp_runtime=McpRuntime({}))
    assert "lacks 'bank'" in handle.result.wait().error.message
