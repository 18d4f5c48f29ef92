"""The OpenAPI document describes the routes that there are, and what they really send."""

import json
import re
from typing import get_args

import jsonschema
import pytest
from fastapi.openapi.models import OpenAPI

from drover import Event
from drover.api.openapi import document

DOCUMENT = document()
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}


def check(value, schema):
    jsonschema.Draft202012Validator({**schema, "components": DOCUMENT["components"]}).validate(
        value
    )


def test_it_is_openapi_and_every_reference_leads_somewhere():
    OpenAPI.model_validate(DOCUMENT)
    schemas = DOCUMENT["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(DOCUMENT))) == set(schemas)
    assert len(schemas["Event"]["discriminator"]["mapping"]) == len(get_args(Event))


def test_it_is_served_and_lists_the_routes_and_no_other(served):
    def shape(path):
        return re.sub("{[^}]*}", "{}", path)

    routes = {
        (method, shape(route.path))
        for route in served.host.app.routes
        for method in route.methods - {"HEAD"}
        if not route.path.startswith("/ui")
    }
    assert routes == {(method, shape(path)) for method, path in OPERATIONS}
    assert served.http().get("/openapi.json").json() == DOCUMENT


@pytest.mark.parametrize("token", [None, "acme:ann:user", "acme:root:admin"])
def test_each_answer_fits_the_document(served, token):
    http, conversation = served.http(token), f"of {token}"
    owner = served.client(token or served.TOKEN)
    run = owner.submit("desk", "refund x", conversation_id=conversation).result.wait()
    bodies = {
        "submit": {"agent": "desk", "input": "Hi."},
        "resume": {"decisions": {run.pending[0].call_id: {"verdict": "deny", "reason": "No."}}},
        "decide": {"decisions": {"no such call": {"verdict": "approve"}}},
        "set_safety_stop": {"reason": None},
    }
    in_order = sorted(OPERATIONS.items(), key=lambda item: item[1]["operationId"] == "abort")
    for (method, path), operation in in_order:
        if body := bodies.get(operation["operationId"]):
            check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        path = path.format(run_id=run.run_id, conversation_id=conversation)
        query = {"messages": True} if operation["operationId"] == "get_run" else None
        response = http.request(
            method, path, json=body, params=query, headers={"Idempotency-Key": "k"}
        )
        assert (response.status_code == 401) == (not token and "security" not in operation), path
        described = operation["responses"][str(response.status_code)]
        if response.status_code == 204:
            continue
        media_type = response.headers["content-type"].partition(";")[0]
        content = described["content"][media_type]
        if media_type == "application/json":
            check(response.json(), content["schema"])
        if media_type == "text/event-stream":
            events = re.findall("^data: (.*)", response.text, re.M)
            assert events
            for event in events:
                check(json.loads(event), content["x-itemSchema"])
        if response.is_error:
            assert response.json()["error"]["tag"] in described["description"]
