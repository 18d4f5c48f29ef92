"""Accepted work settles once, by alarm alone, whatever happens to its object."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from shop_floor import Talk, open_shop, until

SCRIPT = "pay a, look b; task pay c; refund d"


@pytest.fixture(scope="module")
def server(workerd):
    return open_shop(workerd)


def verdict_on(call, talk):
    if call["kind"] == "approval":
        return {"verdict": "approve"}
    if (to := call["input"]["to"]) in talk.effects():
        return {"verdict": "completed", "value": f"did {to}"}
    return {"verdict": "rerun"}


def step(talk):
    """What an operator who tells the truth does next. Gives the run once it has settled."""
    if ["stored", "admit"] not in talk.notes("stored"):
        talk.offer(SCRIPT)
        return None
    talk.until_idle()  # Nothing is sent to an object that has work.
    listed = talk.ask("GET", "runs", params={"conversation_id": talk.name}).raise_for_status()
    [run] = listed.json()["runs"]
    if run["status"] != "paused":
        return run
    pending = talk.ask("GET", f"runs/{run['run_id']}").raise_for_status().json()["pending"]
    talk.resume(run["run_id"], decisions={c["call_id"]: verdict_on(c, talk) for c in pending})
    return None


def see_through(talk):
    for _ in range(10):
        with contextlib.suppress(httpx.HTTPError):  # An abort can cut off any answer.
            if run := step(talk):
                break
    assert (run["status"], talk.endings()) == ("success", ["success"]), talk.name
    assert sorted(talk.effects()) == ["a", "b", "c", "d"], talk.name
    return talk


def test_an_abort_at_every_fault_point_converges_by_alarm_alone(server):
    points = [point for _, point in see_through(Talk(server)).notes("point")]
    operations = {point.partition("-")[0] for point in points}
    assert operations >= {"set", "clear", "admit", "claim_next", "append", "start", "claim"}
    with ThreadPoolExecutor(12) as pool:
        talks = list(pool.map(see_through, (Talk(server, fault=("abort", at)) for at in points)))
    # How often an alarm rings varies a little. Every other point is met in each run.
    missed = [talk.name for talk in talks if not talk.notes("fault")]
    assert all(",set-" in name or ",clear-" in name for name in missed), missed
    assert len(missed) < 8 < len(points)


def test_a_tool_starts_only_once_its_start_is_confirmed(server):
    talk = Talk(server, fault=("abort", "confirm-1-before"))
    talk.offer("pay a")
    until(lambda: talk.notes("fault"))
    assert talk.notes("fault", "effect")[0] == ["fault"]


def test_no_work_is_accepted_without_an_alarm(server):
    talk = Talk(server, fault=("raise", "set-1-before"))
    assert talk.offer("pay a").json()["error"]["tag"] == "InternalError"
    assert talk.runs() == []


def test_a_doubled_alarm_settles_each_run_once(server):
    talk = Talk(server, "doubled")
    for to in "acd":
        talk.submit(f"wait 0.2; pay {to}", key=to)
    talk.until_idle()
    assert talk.effects() == ["a", "c", "d"]
    assert talk.endings() == ["success"] * 3


@pytest.mark.parametrize("point", ["set-2-before", "set-2-after", "clear-1-before"])
def test_an_alarm_that_throws_rings_again(server, point):
    talk = Talk(server, fault=("raise", point))
    talk.submit("pay a")
    talk.until_idle()
    assert talk.notes("fault")
    assert (talk.effects(), talk.endings()) == (["a"], ["success"])


def test_an_alarm_outlasts_bindings_that_fail(server):
    talk = Talk(server, "flaky", fault=("abort", "claim_next-1-after"))
    talk.offer("pay a")
    talk.until_idle()
    assert len(talk.notes("incarnation")) == 4
    assert (talk.effects(), talk.endings()) == (["a"], ["success"])


def test_a_lost_reply_is_a_503_and_asking_again_gives_the_same_run(server):
    talk = Talk(server)
    lost = talk.offer("pay a", headers={"lose-the-reply": "1"})
    assert (lost.status_code, lost.json()["error"]["tag"]) == (503, "UnavailableError")
    talk.until_idle()
    assert [talk.submit("pay a")] == [run["run_id"] for run in talk.runs()]
    assert (talk.effects(), talk.endings()) == (["a"], ["success"])


def test_a_restart_over_stored_data_settles_each_run_once(server):
    talk = Talk(server)
    talk.submit("pay a; wait 600; pay c")
    talk.submit("pay d", key="2")
    until(lambda: talk.notes("waiting"))
    server.kill()
    server.env["OPEN"] = "1"
    server.start()
    talk.until_idle()
    assert talk.effects() == ["a", "c", "d"]
    assert talk.endings() == ["success"] * 2
