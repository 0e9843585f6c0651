#!/usr/bin/env python3
"""A stand-in for a job service of your own, on loopback. Its runs only let time pass.

POST /v1/runs             {"name": ..., "seconds": ...} starts a run
GET  /v1/runs?name=NAME   the runs of that name
GET  /v1/runs/ID          one run
POST /v1/runs/ID/stop     stops it
"""

import argparse
import json
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Run:
    id: str
    name: str
    ends: float
    is_stopped: bool = False

    def status(self) -> str:
        if self.is_stopped:
            return "STOPPED"
        return "RUNNING" if time.monotonic() < self.ends else "DONE"

    def describe(self) -> dict[str, object]:
        result = {"accuracy": 0.97} if self.status() == "DONE" else {}
        return {"id": self.id, "name": self.name, "status": self.status(), "result": result}


runs: dict[str, Run] = {}


class Handler(BaseHTTPRequestHandler):
    def respond(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match self.command, url.path.split("/")[1:]:
            case "POST", ["v1", "runs"]:
                request = json.loads(body)
                run = Run(
                    str(len(runs) + 1), request["name"], time.monotonic() + request["seconds"]
                )
                runs[run.id] = run
                self.reply(201, run.describe())
            case "GET", ["v1", "runs"]:
                names = parse_qs(url.query).get("name", [])
                self.reply(200, {"runs": [r.describe() for r in runs.values() if r.name in names]})
            case "GET", ["v1", "runs", run_id] if run_id in runs:
                self.reply(200, runs[run_id].describe())
            case "POST", ["v1", "runs", run_id, "stop"] if run_id in runs:
                runs[run_id].is_stopped = runs[run_id].status() != "DONE"
                self.reply(200, runs[run_id].describe())
            case _:
                self.reply(404, {"message": "no such run"})

    do_GET = do_POST = respond

    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A stand-in job service.")
    parser.add_argument("--port", type=int, default=8642)
    server = HTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"Listening at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
