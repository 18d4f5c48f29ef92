"""A conversation that is kept in a file, then listed, exported and deleted.

Requires: drover-agents==0.1.0
Deployment class P, on SqliteStorage. The model is scripted, so this runs offline.

Prints:
    You have said: My order is A17.
    You have said: My order is A17. It arrived broken.
    success: It arrived broken.
    success: My order is A17.
    exported 8 records
    deleted: True
"""

import tempfile
from pathlib import Path

from drover import AgentSpec, ModelRequest, SqliteStorage, run_agent
from drover.testing import ScriptedModel


def recall(request: ModelRequest) -> str:
    said = [message.content for message in request.messages if message.role == "user"]
    return f"You have said: {' '.join(said)}"


spec = AgentSpec(id="support", model=ScriptedModel(recall))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "runs.db")

    for text in ("My order is A17.", "It arrived broken."):
        with SqliteStorage(path) as storage:  # Opened anew: only the file carries the history.
            handle = run_agent(spec, text, storage=storage, conversation_id="ticket-7")
            print(handle.result.wait().unwrap())

    with SqliteStorage(path) as storage:
        for run in storage.list_runs(conversation_id="ticket-7").runs:
            print(f"{run.status}: {storage.get_run(run.run_id).input}")
        print("exported", len(storage.export_conversation("ticket-7")["records"]), "records")
        print("deleted:", storage.delete_conversation("ticket-7"))
