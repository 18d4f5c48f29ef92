"""Driving the conversations of shop/shop_agents.py from outside workerd."""

import json
import time
import uuid
from pathlib import Path

AGENTS = Path(__file__).with_name("shop") / "shop_agents.py"
TOKEN = "the-admin"
ENV = {
    "DROVER_API_TOKEN": TOKEN,
    "DROVER_QUOTAS__CONVERSATION": "3",
    "DROVER_MAX_BODY_BYTES": "100000",
    "ANTHROPIC_API_KEY": "unused",
    "ANTHROPIC_BASE_URL": "http://127.0.0.1/only-reached-through-a-mock-transport",
    "TILL": "seven",
    "OPEN": "",
}


def open_shop(workerd):
    return workerd(f"{AGENTS}:registry", program="shop_agents:Rigged", env=dict(ENV))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.05)
    return found


class Talk:
    """One conversation, with an operator of the tenant `acme` unless `token` says otherwise."""

    def __init__(self, server, kind="c", fault=None):
        self.server = server
        self.name = ",".join([f"{kind}-{uuid.uuid4().hex[:8]}", *(fault or ())])
        self.path = f"conversations/{self.name}"

    def ask(self, method, path, token="acme.ann.operator", headers=None, **options):
        headers = {"authorization": f"Bearer {token}", **(headers or {})}
        return self.server.http.request(
            method, f"/v1/{path}", headers=headers, timeout=60, **options
        )

    def offer(self, script, key="1", agent="shop", headers=None, **options):
        headers = {"idempotency-key": key, **(headers or {})}
        body = {"agent": agent, "input": script}
        return self.ask("POST", f"{self.path}/submissions", headers=headers, json=body, **options)

    def submit(self, script, key="1", **options):
        response = self.offer(script, key, **options)
        assert response.status_code == 202, response.text
        return response.json()["run_id"]

    def runs(self):
        return self.ask("GET", "runs", params={"conversation_id": self.name}).json()["runs"]

    def run(self, run_id):
        return self.ask("GET", f"runs/{run_id}").json()

    def events(self, run_id, **options):
        lines = self.ask("GET", f"runs/{run_id}/events", **options).text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]

    def finish(self, run_id):
        self.events(run_id)
        return self.run(run_id)

    def resume(self, run_id, **body):
        return self.ask("POST", f"runs/{run_id}/resume", json=body)

    def notes(self, *kinds):
        """These come from workerd's log, so reading them wakes nothing."""
        start = f'NOTE ["{self.name}"'
        lines = [line for line in self.server.log().split("\n")[:-1] if start in line]
        found = [json.loads(line[line.index(start) + 5 :])[1:] for line in lines]
        return [note for note in found if note[0] in kinds]

    def effects(self):
        """One for each call that acted. `look` is idempotent, and may act again with its key."""
        acts = [(to, key) for _, to, key in self.notes("effect")]
        return [to for n, (to, key) in enumerate(acts) if to != "b" or (to, key) not in acts[:n]]

    def until_idle(self):
        """Until the alarm has been cleared after the last write."""
        until(lambda: self.notes("writing", "stored", "idle")[-1:] == [["idle"]])

    def endings(self):
        export = self.ask("GET", f"{self.path}/export").json()
        ends = [record["status"] for record in export["records"] if record["kind"] == "run_ended"]
        return [status for status in ends if status != "paused"]
