"""Restate as a contender: its server and a Node worker, on loopback, with telemetry off."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from support.fake_aws import FakeAws
from workloads import AT_ONCE, Workload, seconds_for, seconds_to_cancel, wait_until

CONFIG = """
base-dir = "{folder}"
disable-telemetry = true
default-num-partitions = 1
log-filter = "error"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-address = "127.0.0.1:{node}"
advertised-address = "http://127.0.0.1:{node}"
[admin]
bind-address = "127.0.0.1:{admin}"
[ingress]
bind-address = "127.0.0.1:{ingress}"
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def request(port: int, method: str, path: str, body: object = None) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        payload = None if body is None else json.dumps(body)
        connection.request(method, path, payload, {"content-type": "application/json"})
        reply = connection.getresponse()
        text = reply.read()
    if reply.status >= 300:
        raise ConnectionError(f"{method} {path}: {reply.status} {text!r}")
    return json.loads(text or "null")


class Restate:
    def __init__(self, aws: FakeAws) -> None:
        self.aws = aws
        self.admin, self.ingress, self.worker = free_port(), free_port(), free_port()

    def is_ready(self) -> bool:
        try:
            request(self.admin, "POST", "/deployments", {"uri": f"http://127.0.0.1:{self.worker}"})
            self.steps(1, processes=False)
        except OSError:
            return False
        return True

    def steps(self, count: int, processes: bool) -> None:
        request(self.ingress, "POST", "/bench/steps", {"count": count, "processes": processes})

    def run(self, workload: Workload) -> float:
        """Restate is fastest with the tasks as the steps of 16 invocations, so it is given that."""
        lanes = min(workload.lanes, AT_ONCE)
        counts = [workload.tasks // lanes] * lanes
        with ThreadPoolExecutor(lanes) as pool:
            return seconds_for(
                lambda: list(pool.map(self.steps, counts, [workload.processes] * lanes))
            )

    def kill(self) -> float:
        body = {"url": self.aws.url, "token": uuid.uuid4().hex}
        invocation = request(self.ingress, "POST", "/bench/statement/send", body)["invocationId"]
        return seconds_to_cancel(
            self.aws, lambda: request(self.admin, "PATCH", f"/invocations/{invocation}/cancel")
        )


@contextmanager
def running_restate(tools: Path, folder: Path, aws: FakeAws) -> Iterator[Restate]:
    project = tools / "restate"
    shutil.copytree(Path(__file__).parent / "restate", project, dirs_exist_ok=True)
    # Its only install script reports the install to a third party.
    subprocess.run(
        ["npm", "install", "--silent", "--ignore-scripts", "--omit=dev"], cwd=project, check=True
    )
    (server,) = project.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")

    restate = Restate(aws)
    config = folder / "restate.toml"
    config.write_text(
        CONFIG.format(
            folder=folder / "restate",
            node=free_port(),
            admin=restate.admin,
            ingress=restate.ingress,
        )
    )
    commands = [
        [str(server), "--no-logo", f"--config-file={config}"],
        ["node", str(project / "worker.mjs"), str(restate.worker)],
    ]
    with ExitStack() as running, (folder / "restate.log").open("w") as log:
        for command in commands:
            process = subprocess.Popen(
                command, env=os.environ | {"RESTATE_LOGGING": "ERROR"}, stdout=log, stderr=log
            )
            running.enter_context(process)
            running.callback(process.kill)
        wait_until(restate.is_ready)
        yield restate
