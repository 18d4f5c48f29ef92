"""An agent mends a failing test in a temporary folder, with a shell that bubblewrap confines.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.
The tools are real, and need Linux with the bubblewrap package.

Prints:
    bash: [Exit code 1.]
    grep: prices.py:1:def total(cents, count):
    read: 2 return cents + count
    edit: Replaced 1 occurrence in prices.py.
    bash: OK
    total() added where it should multiply. The test passes now.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from drover import AgentSpec, run_agent
from drover.sandbox.bubblewrap import BubblewrapSandbox
from drover.testing import ScriptedModel, call
from drover.tools import bash, edit, glob, grep, ls, read, write

PROJECT = {
    "prices.py": "def total(cents, count):\n    return cents + count\n",
    "test_prices.py": """\
import unittest

from prices import total


class Prices(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(250, 3), 750)
""",
}
RUN_TESTS = f"{shlex.quote(sys.executable)} -B -m unittest"

model = ScriptedModel(
    [
        call("bash", command=RUN_TESTS),
        call("grep", pattern="def total", glob="*.py"),
        call("read", path="prices.py"),
        call("edit", path="prices.py", old_text="cents + count", new_text="cents * count"),
        call("bash", command=RUN_TESTS),
        "total() added where it should multiply. The test passes now.",
    ]
)
spec = AgentSpec(
    id="coder",
    model=model,
    system_prompt=f"You mend Python projects. Run the tests with `{RUN_TESTS}`.",
    tools=[read, write, edit, ls, glob, grep, bash],
)
sandbox = BubblewrapSandbox(readable=[sys.prefix, sys.base_prefix])  # This Python, read-only.

with tempfile.TemporaryDirectory() as folder:
    for name, source in PROJECT.items():
        Path(folder, name).write_text(source)
    handle = run_agent(spec, "Make the tests pass.", cwd=folder, sandbox=sandbox)
    for event in handle.events:
        if event.kind == "tool_call_end":
            print(f"{event.tool_name}:", *event.output.splitlines()[-1].split())
    print(handle.result.wait().unwrap())
