"""Short ways to use the HTTP API with no client of drover's."""

import json
import uuid


def new_id():
    return uuid.uuid4().hex


def post(http, input="Hello.", conversation=None, key=None, agent="desk"):
    return http.post(
        f"/v1/conversations/{conversation or new_id()}/submissions",
        json={"agent": agent, "input": input},
        headers={"Idempotency-Key": key or new_id()},
    )


def submit(*args, **kwargs):
    """The path of an admitted run."""
    response = post(*args, **kwargs)
    assert response.status_code == 202, response.text
    return f"/v1/runs/{response.json()['run_id']}"


def frames(response):
    """Each event of a stream, with its id or `None`."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "data" in fields:
                yield fields.get("id"), json.loads(fields["data"])
            fields = {}


def stored(http, run, **options):
    return [frame for frame in frames(http.get(f"{run}/events", **options)) if frame[0]]


def at_rest(http, run):
    http.get(f"{run}/events")
    return http.get(run).json()


def refusal(response):
    assert response.json()["error"].keys() == {"tag", "message"}
    return response.status_code, response.json()["error"]["tag"]


def approval(view):
    return {"decisions": {call["call_id"]: {"verdict": "approve"} for call in view["pending"]}}


def listed(http, **query):
    return [
        f"/v1/runs/{run['run_id']}" for run in http.get("/v1/runs", params=query).json()["runs"]
    ]
