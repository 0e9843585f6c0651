"""An HTTP proxy that reaches only loopback."""

import base64
import select
import socket
from urllib.parse import urlsplit

from support.identity_server import Handler, Request, Response, StandIn, forward


class Proxy(StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.RequestHandlerClass = Tunnel
        self.login = ""
        self.is_down = False
        self.tunnels: list[str] = []

    def refusal(self, host: str, authorization: str | None) -> Response | None:
        if self.is_down:
            return Response("<html>Back soon", 503)
        if (
            self.login
            and authorization != f"Basic {base64.b64encode(self.login.encode()).decode()}"
        ):
            return Response("<html>Who are you?", 407, {"Proxy-Authenticate": 'Basic realm="out"'})
        return None if host.startswith("127.0.0.1:") else Response("<html>Not allowed", 403)

    def answer(self, request: Request) -> Response | None:
        host = urlsplit(request.target).netloc
        target = request.target.removeprefix(f"http://{host}")
        return self.refusal(host, request.headers["Proxy-Authorization"]) or forward(
            Request(request.method, target, request.headers, request.body), f"http://{host}"
        )


class Tunnel(Handler):
    server: Proxy

    def do_CONNECT(self) -> None:
        if refusal := self.server.refusal(self.path, self.headers["Proxy-Authorization"]):
            self.reply(refusal)
            return
        self.server.tunnels.append(self.path)
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.partition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)
