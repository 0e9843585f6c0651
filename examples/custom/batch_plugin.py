#!/usr/bin/env python3
"""A moorage plugin for service.py: one call on standard input, one answer on standard output.

An exception leaves the call in doubt, which is the safe answer whenever we cannot tell what
happened. Only an error that is known to have had no effect is reported as one.
"""

import json
import sys
from datetime import UTC, datetime
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

Json = dict[str, Any]

STATES = {"DONE": "succeeded", "ERROR": "failed", "STOPPED": "cancelled"}


def send(call: Json, path: str, body: Json | None = None) -> Any:
    # moorage may have crashed, and its heir counts on nothing being sent after the deadline.
    seconds_left = (datetime.fromisoformat(call["deadline"]) - datetime.now(UTC)).total_seconds()
    if seconds_left <= 0:
        raise TimeoutError("the deadline has passed")
    data = None if body is None else json.dumps(body).encode()
    request = Request(call["request"]["url"] + path, data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=seconds_left) as reply:
        return json.load(reply)


def submit(call: Json) -> Json:
    run = send(call, "/runs", {"name": call["key"], "seconds": call["request"]["seconds"]})
    return {"id": run["id"]}


def find(call: Json) -> Json:
    runs = send(call, f"/runs?name={quote(call['key'])}")["runs"]
    return {"jobs": [{"id": run["id"]} for run in runs]}


def poll(call: Json) -> Json:
    run = send(call, f"/runs/{quote(call['id'])}")
    return {"state": STATES.get(run["status"], "active"), "outputs": run["result"]}


def cancel(call: Json) -> Json:
    send(call, f"/runs/{quote(call['id'])}/stop", {})
    return {}


def answer(call: Json) -> Json:
    verbs = {"submit": submit, "find": find, "poll": poll, "cancel": cancel}
    try:
        return verbs[call["verb"]](call)
    except HTTPError as error:
        match error.code, call["verb"]:
            case 429, _:
                return {"error": "try_later", "message": str(error)}
            case 404, "poll":
                return {"error": "not_found", "message": str(error)}
            case 400 | 401 | 403, _:
                return {"error": "refused", "message": str(error)}
        raise


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
