"""A working folder with another beside it, and a way to call tools there as a model would."""

import pytest

from drover import run_agent
from drover.testing import call


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root-beside").mkdir()
    (tmp_path / "root-beside" / "private.txt").write_text("private words")
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def use(root, agent):
    def use(tool, options=None, **arguments):
        spec = agent(call(tool.name, **arguments), "done", tools=[tool])
        result = run_agent(spec, "go", cwd=root, **(options or {})).result.wait()
        assert result.unwrap() == "done"
        message = result.messages[2]
        return message.media[0] if message.media else message.content

    return use
