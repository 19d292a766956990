"""A socket in front of the real daemon that loses an answer, as a daemon does that dies just after it commits."""

import json
import socket
import socketserver
import threading
from contextlib import suppress

from sentinel.protocol.locations import Locations


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, instance, loses):
        self.home = instance.home / "relay"
        self.behind = instance.places.claw_socket
        self.loses = set(loses)  # methods whose first answer never arrives
        self.calls = []
        Locations(self.home).private.mkdir(parents=True)
        super().__init__(str(Locations(self.home).claw_socket), _Handler)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = self.rfile.readline()
        self.server.calls.append(method := json.loads(request)["method"])
        with suppress(OSError), socket.socket(socket.AF_UNIX) as daemon, daemon.makefile("rb") as lines:
            daemon.connect(str(self.server.behind))
            daemon.sendall(request)
            daemon.shutdown(socket.SHUT_WR)
            for line in lines:
                if method in self.server.loses:
                    self.server.loses.remove(method)
                    return
                self.wfile.write(line)
