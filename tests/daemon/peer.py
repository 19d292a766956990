"""A client with no manners, and what the kernel knows about the daemon."""

import json
import os
import socket
from pathlib import Path

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import socket_address


def request(method, request_id=1, /, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params, "id": request_id}


def line(message):
    return (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"


class Peer:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        with socket_address(path) as address:
            self.socket.connect(address)
        self.socket.settimeout(120)
        self.notifications = []
        self._lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._lines.close()
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(map(line, messages)))

    def read(self):
        """The next message of any kind, or None at the end."""
        return json.loads(self._lines.readline() or "null")

    def reply(self):
        while (message := self.read()) and "method" in message:
            self.notifications.append(message["params"])
        return message

    def ask(self, message):
        self.send(message)
        return self.reply()

    def call(self, method, **params):
        return self.ask(request(method, **params))["result"]

    def is_usable(self):
        reply = self.ask(request("sentinel.status", "still there?"))
        return reply["id"] == "still there?" and reply["result"]["protocol"] == 1


def refusal(code, call, *arguments, **named):
    with pytest.raises(SentinelError) as caught:
        call(*arguments, **named)
    assert caught.value.code == code, caught.value.message
    return caught.value


def descriptors(instance):
    return len(os.listdir(f"/proc/{instance.daemon.pid}/fd"))


def memory(instance, field="VmRSS"):
    return _number(Path(f"/proc/{instance.daemon.pid}/status"), field) << 10


def _number(status, field):
    return next(int(row.split()[1]) for row in status.read_text().splitlines() if row.startswith(f"{field}:"))
