"""A plugin that relays each call to the fake on a port of loopback: fake_plugin.py PORT VERB.

It is started for every poll, so it imports next to nothing.
"""

import _socket
import sys

port, verb = sys.argv[1:]
call = sys.stdin.buffer.read()
connection = _socket.socket()
connection.connect(("127.0.0.1", int(port)))
head = f"POST /plugin/{verb} HTTP/1.0\r\nContent-Length: {len(call)}\r\n\r\n"
connection.sendall(head.encode() + call)
reply = b"".join(iter(lambda: connection.recv(65536), b""))
body = reply.partition(b"\r\n\r\n")[2].decode()
if not reply.startswith(b"HTTP/1.1 200"):
    sys.exit(body or "the service hung up")
print(body)
