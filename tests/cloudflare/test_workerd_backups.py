"""The drills of docs/runbook-cloudflare.md."""

import json
import shutil
import time
from pathlib import Path

import pytest
from shop_floor import TOKEN, Talk, open_shop, until

RELEASED = sorted(Path(__file__).parents[1].glob("promises/stored/*/workerd.json"))


@pytest.fixture(scope="module")
def server(workerd):
    return open_shop(workerd)


def backup_of(talk):
    return talk.ask("GET", f"{talk.path}/backup?tenant=acme", TOKEN).json()


def restore(talk, backup):
    return talk.ask("PUT", f"{talk.path}/backup?tenant=acme", TOKEN, json=backup)


def approve(talk, run_id, **more):
    decisions = {call["call_id"]: {"verdict": "approve"} for call in talk.run(run_id)["pending"]}
    assert talk.resume(run_id, decisions=decisions, **more).status_code == 202
    return talk.finish(run_id)


def test_restore_drill(server):
    talk = Talk(server)
    settled = talk.submit("add 5; task pay a")
    paused, queued = talk.submit("refund c", "2"), talk.submit("pay d", "3")
    talk.until_idle()
    backup = backup_of(talk)
    assert backup["problems"] == []
    approve(talk, paused)
    later = talk.submit("wait 2; pay never", "4")
    until(lambda: talk.notes("waiting"))

    # As a JSON tool would pass it on, with every number a float.
    restored = restore(talk, json.loads(json.dumps(backup), parse_int=lambda n: int(float(n))))
    assert restored.json()["unsettled"] == 2
    assert talk.run(later)["error"]["tag"] == "NotFoundError"
    assert talk.run(settled)["status"] == "success"
    assert talk.ask("GET", f"{talk.path}/export").json()["state"] == {"count": 5}
    assert "restor" in approve(talk, paused)["error"]["message"]  # It may have acted, and had.
    talk.ask("POST", f"runs/{paused}/abort")
    assert "restor" in talk.finish(queued)["error"]["message"]
    talk.until_idle()
    assert talk.effects() == ["a", "c", "d"]

    assert talk.resume(queued, accept_drift=True).status_code == 202
    assert talk.finish(queued)["status"] == "success"
    assert backup_of(talk)["problems"] == []


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: file.parent.name)
def test_a_backup_that_a_release_made_is_restored_and_resumed(server, file):
    backup, talk = json.loads(file.read_text()), Talk(server)
    talk.name = backup["conversation"].removeprefix("@acme/")
    talk.path = f"conversations/{talk.name}"
    assert restore(talk, backup).json()["unsettled"] == 1
    [paused] = [run["run_id"] for run in talk.runs() if run["status"] == "paused"]
    assert approve(talk, paused, accept_drift=True)["output"] == "Done: did b"
    export = talk.ask("GET", f"{talk.path}/export").json()
    [[drift]] = [record["drift"] for record in export["records"] if record.get("drift")]
    assert "restored" in drift and export["state"] == {"count": 5}


def test_a_deleted_conversation_comes_back_and_a_wrong_backup_changes_nothing(server):
    talk, other = Talk(server), Talk(server)
    run_id = talk.submit("pay a")
    talk.until_idle()
    backup = backup_of(talk)
    talk.ask("DELETE", talk.path)
    cut = backup | {"tables": backup["tables"] | {"entries": backup["tables"]["entries"][:-1]}}
    for target, wrong, cause in [
        (other, backup, "is of the conversation"),
        (talk, cut, "is not as it was made"),
        (talk, backup | {"format": 99}, "has format 99"),
        (talk, {}, "does not fit"),
    ]:
        assert cause in restore(target, wrong).json()["error"]["message"]
        assert target.runs() == []
    assert restore(talk, backup).json()["unsettled"] == 0
    assert talk.run(run_id)["output"] == "Done: did a"


def test_restore_drill_for_the_whole_folder(server, tmp_path):
    talk = Talk(server)
    run_id = talk.submit("wait 600; pay a")
    until(lambda: talk.notes("waiting"))
    server.kill()
    shutil.copytree(server.data, tmp_path / "copy")
    server.env["OPEN"] = "1"
    server.start()
    talk.until_idle()
    server.kill()

    shutil.rmtree(server.data)
    shutil.copytree(tmp_path / "copy", server.data)
    restored_at = int(time.time()) + 1
    until(lambda: time.time() > restored_at)
    server.env |= {"DROVER_RESTORED_AT": str(restored_at), "DROVER_SAFETY_STOP": "Restoring."}
    server.start()
    fresh = Talk(server)
    new_id = fresh.submit("pay c")
    until(lambda: ["point", "set-2-after"] in fresh.notes("point"))  # Its alarm has rung.
    assert fresh.run(new_id)["status"] == "queued"

    server.env["DROVER_SAFETY_STOP"] = ""
    server.restart()
    assert "restor" in talk.finish(run_id)["error"]["message"]
    assert talk.effects() == ["a"]
    assert fresh.finish(new_id)["status"] == "success"


def test_a_deleted_conversation_leaves_no_text_in_the_files_and_can_come_back(server):
    talk = Talk(server)
    run_id = talk.submit("add 1; till " + "forget-me " * 5000)
    talk.finish(run_id)
    backup = backup_of(talk)
    for _ in range(2):
        assert talk.ask("DELETE", talk.path).status_code == 204
        assert not any(b"forget-me" in path.read_bytes() for path in server.data.glob("*/*"))
        assert restore(talk, backup).status_code == 200
        assert talk.run(run_id)["status"] == "success"
    talk.ask("DELETE", talk.path)
    assert talk.finish(talk.submit("pay a"))["status"] == "success"
    server.restart()
    assert talk.finish(talk.submit("pay b", "2"))["status"] == "success"


def test_a_deletion_keeps_the_safety_stop(server):
    talk = Talk(server)
    where = {"conversation_id": talk.name, "tenant": "acme"}
    talk.finish(talk.submit("pay a"))
    talk.ask("PUT", "safety-stop", TOKEN, params=where, json={"reason": "Wait."})
    assert talk.ask("DELETE", talk.path).status_code == 204
    assert talk.ask("GET", "safety-stop", TOKEN, params=where).json() == {"reason": "Wait."}
