"""A private PostgreSQL on loopback, and a relay that interrupts connections to it."""

import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from support.product import PATIENCE, eventually

USER = "etl"
PASSWORD = "swordfish-0451"
DATABASE = "shop"
COMMIT = r"\bCOMMIT\b"


def program(name: str) -> str:
    """Debian keeps the server off the PATH, in a folder for each version."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else name


def url(port: int, password: str = PASSWORD) -> str:
    login = f"{USER}:{password}" if password else USER
    return f"postgresql://{login}@127.0.0.1:{port}/{DATABASE}?sslmode=disable"


def environment(port: int) -> dict[str, str]:
    return {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": USER,
        "PGPASSWORD": PASSWORD,
        "PGDATABASE": DATABASE,
        "PGSSLMODE": "disable",
        "PGGSSENCMODE": "disable",
    }


class Postgres:
    """A running cluster, whose `USER` needs a password and is no superuser."""

    def __init__(self) -> None:
        # Not under pytest's folder, which an unprivileged server may be unable to enter.
        self._folder = Path(tempfile.mkdtemp(prefix="moorage-pg-"))
        self._env = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        self._owner: dict[str, Any] = {"cwd": self._folder, "env": self._env}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        subprocess.run(
            [program("initdb"), "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "-N"],
            check=True,
            capture_output=True,
            **self._owner,
        )
        (self._folder / "data/pg_hba.conf").write_text(
            "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self._server: subprocess.Popen[bytes] | None = None
        self.start()
        self._psql("admin", "postgres", f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self._psql("admin", "postgres", f"CREATE DATABASE {DATABASE} OWNER {USER}")
        self.reset()

    def start(self) -> None:
        """Starts the server, unless it is running, and waits until it takes connections."""
        if self._server:
            return
        command = [program("postgres"), "-D", "data", "-F", "-h", "127.0.0.1"]
        command += ["-p", str(self.port), "-k", str(self._folder), "-c", "autovacuum=off"]
        log = self._folder / "log"
        with log.open("a") as output:
            server = subprocess.Popen(command, stdout=output, stderr=output, **self._owner)
        self._server = server

        def is_ready() -> bool:
            assert server.poll() is None, log.read_text()
            probe = [program("pg_isready"), "-q", "-h", str(self._folder), "-p", str(self.port)]
            return subprocess.run(probe, env=self._env).returncode == 0

        eventually(is_ready)

    def stop(self) -> None:
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Ends the server with no checkpoint, so that its next start is a crash recovery."""
        self._end(signal.SIGQUIT)

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def reset(self) -> None:
        """Leaves a running server with no session and no table."""
        self.start()
        self.query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            f"WHERE usename = '{USER}' AND pid <> pg_backend_pid();"
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
        )

    def query(self, sql: str, user: str = USER) -> list[list[str]]:
        """The rows that `sql` returns, as text. It does not pass through any relay."""
        return self._psql(user, DATABASE, sql)

    def value(self, sql: str) -> str:
        ((value,),) = self.query(sql)
        return value

    def session(self, sql: str) -> subprocess.Popen[str]:
        """A psql that has run `sql`, and keeps its locks until `communicate()` ends it."""
        psql = subprocess.Popen(
            self._psql_command(USER, DATABASE),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._env,
            text=True,
        )
        assert psql.stdin and psql.stdout
        print(f"{sql};\n\\echo ready", file=psql.stdin, flush=True)
        assert "ready\n" in iter(psql.stdout.readline, ""), f"psql refused: {sql}"
        return psql

    def _end(self, number: int) -> None:
        if self._server:
            self._server.send_signal(number)
            self._server.wait(PATIENCE)
            self._server = None

    def _psql_command(self, user: str, database: str) -> list[str]:
        where = ["-h", str(self._folder), "-p", str(self.port), "-U", user, "-d", database]
        return [program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", *where]

    def _psql(self, user: str, database: str, sql: str) -> list[list[str]]:
        done = subprocess.run(
            [*self._psql_command(user, database), "-F", "\x1f", "-0", "-c", sql],
            env=self._env | {"PGCLIENTENCODING": "UTF8"},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return [row.split("\x1f") for row in done.stdout.split("\0")[:-1]]


class Moment(Enum):
    BEFORE = auto()  # The server has not seen the request.
    SENT = auto()  # The server has it, and the client has heard nothing.
    ANSWERED = auto()  # The server has finished it, and the client has heard nothing.


class Hold:
    """Stops one connection at the first request that matches, until it is released or cut."""

    def __init__(self, pattern: str, moment: Moment) -> None:
        self.pattern = re.compile(pattern.encode())
        self.moment = moment
        self.reached = threading.Event()
        self.decided = threading.Event()
        self.is_taken = False
        self.is_cut = False

    def await_reached(self) -> None:
        assert self.reached.wait(PATIENCE), f"no request matched {self.pattern.pattern!r}"

    def release(self) -> None:
        self.decided.set()

    def cut(self) -> None:
        self.is_cut = True
        self.decided.set()


class Relay:
    """Stands between clients and a server. It reads the protocol, so TLS must be off."""

    def __init__(self, server_port: int) -> None:
        self.is_refusing = False
        self.refused = 0
        self.requests: list[bytes] = []
        self._server_port = server_port
        self._holds: list[Hold] = []
        self._links: list[Link] = []
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, pattern: str, moment: Moment = Moment.BEFORE) -> Hold:
        """While it holds, the server does not learn that the client has died."""
        self._holds.append(hold := Hold(pattern, moment))
        return hold

    def cut(self, pattern: str, moment: Moment = Moment.BEFORE) -> Hold:
        hold = self.hold(pattern, moment)
        hold.cut()
        return hold

    def cut_all(self) -> None:
        for link in self._links:
            link.cut()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut_all()
        for hold in self._holds:
            hold.cut()

    def take_hold(self, request: bytes) -> Hold | None:
        with self._lock:
            self.requests.append(request)
            for hold in self._holds:
                if not hold.is_taken and hold.pattern.search(request):
                    hold.is_taken = True
                    return hold
            return None

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._link(self._listener.accept()[0])

    def _link(self, client: socket.socket) -> None:
        server = socket.socket()
        if self.is_refusing or server.connect_ex(("127.0.0.1", self._server_port)):
            self.refused += 1
            client.close()
            server.close()
        else:
            self._links.append(Link(self, client, server))


def receive(source: socket.socket, length: int) -> bytes:
    data = source.recv(length, socket.MSG_WAITALL) if length else b""
    if len(data) < length:
        raise ConnectionError
    return data


def receive_message(source: socket.socket, has_type: bool = True) -> bytes:
    head = receive(source, 4 + has_type)
    return head + receive(source, int.from_bytes(head[-4:], "big") - 4)


class Link:
    """One client's connection, and the one to the server that stands for it."""

    def __init__(self, relay: Relay, client: socket.socket, server: socket.socket) -> None:
        self._relay, self._client, self._server = relay, client, server
        self._withheld: list[bytes] | None = None
        self._answered = threading.Event()
        self._lock = threading.Lock()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._carry_requests, daemon=True).start()

    def cut(self) -> None:
        for end in (self._client, self._server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _carry_requests(self) -> None:
        replies = threading.Thread(target=self._carry_replies, daemon=True)
        replies.start()
        with suppress(OSError):
            # The first message, a start-up or a cancel, is the only one with no type.
            self._send(receive_message(self._client, has_type=False))
            while True:
                self._send(self._next_request())
        self.cut()
        replies.join()
        self._client.close()
        self._server.close()

    def _next_request(self) -> bytes:
        """A statement with parameters is Parse, Bind, Describe and Execute, and then Sync."""
        messages = [receive_message(self._client)]
        while messages[-1][:1] in b"PBDE":
            messages.append(receive_message(self._client))
        return b"".join(messages)

    def _send(self, request: bytes) -> None:
        hold = self._relay.take_hold(request)
        if hold is None:
            self._server.sendall(request)
            return
        with self._lock:
            self._withheld = withheld = []
            self._answered.clear()
        if hold.moment != Moment.BEFORE:
            self._server.sendall(request)
        if hold.moment == Moment.ANSWERED:
            self._answered.wait()
        hold.reached.set()
        hold.decided.wait()
        if hold.is_cut:
            raise ConnectionError
        if hold.moment == Moment.BEFORE:
            self._server.sendall(request)
        with self._lock:
            self._withheld = None
            self._client.sendall(b"".join(withheld))

    def _carry_replies(self) -> None:
        with suppress(OSError):
            while True:
                message = receive_message(self._server)
                with self._lock:
                    if self._withheld is None:
                        self._client.sendall(message)
                    else:
                        self._withheld.append(message)
                    if message[:1] == b"Z":  # ReadyForQuery
                        self._answered.set()
        self._answered.set()
        self.cut()
