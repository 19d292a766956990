import socket

import pytest

from sentinel.protocol.hosts import HostPattern
from sentinel_client.network import access, proxy, relay
from sentinel_client.network.access import Access, is_public
from sentinel_client.network.journal import Journal
from sentinel_client.network.upstream import Upstream
from tests.network.servers import Server, read_all

# This stands for a public address. `Rig` notes each address, and connects to a server of its own instead.
PUBLIC = "127.0.0.77"
_connect = socket.create_connection


@pytest.fixture
def serve(tmp_path):
    """Call it for a new server of `tmp_path`, which holds the file `hello`."""
    (tmp_path / "hello").write_text("hello\n")
    servers = []

    def serve(certificate=None):
        servers.append(Server(tmp_path, certificate))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def port():
    """One to listen on. It stays bound meanwhile, so that the kernel gives it to no other test."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


class Rig:
    """The proxy in this process, with stand-ins for the resolver and for the routes of the network."""

    def __init__(self, server):
        self.server = server
        self.names, self.environment = {}, {}
        self.resolved, self.connected, self.told, self.audited = [], [], [], []
        self.own_ports = set()
        self.journal = Journal(self.audited.append, self.told.append)
        self._access = Access(self.journal, lambda endpoint: f"Add --allow {endpoint.spelled()}", self._resolve)
        self.listeners, listener = relay.Listeners(), socket.create_server(("127.0.0.1", 0), backlog=512)
        self.address = listener.getsockname()
        self.listeners.serve(listener, lambda client: proxy.serve(client, self._access, Upstream(self.environment)))

    def allow(self, *hosts):
        for host in hosts:
            self._access.allow(HostPattern.parse(host))

    def use_proxy(self, server, url="http://{}", names=("http_proxy", "https_proxy")):
        self.own_ports.add(server.server_port)
        self.environment |= dict.fromkeys(names, url.format(server.address))

    def _resolve(self, name):
        self.resolved.append(name)
        if self.names.get(name) == []:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names.get(name, [PUBLIC])

    def create_connection(self, address, timeout):
        self.connected.append(tuple(address))
        port = address[1] if address[1] in self.own_ports else self.server.server_port
        return _connect(("127.0.0.1", port), timeout)

    def open(self):
        return _connect(self.address, 30)

    def send(self, request):
        with self.open() as connection:
            connection.sendall(request.encode() if isinstance(request, str) else request)
            relay.shut_down(connection, socket.SHUT_WR)  # the proxy may have answered and reset it already
            return read_all(connection).decode("latin-1")

    def get(self, host, headers=""):
        return self.send(f"GET http://{host}/hello HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n")

    def tunnel(self, host):
        return self.send(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\nGET /hello HTTP/1.0\r\n\r\n")


@pytest.fixture
def rig(serve, monkeypatch):
    rig = Rig(serve())
    monkeypatch.setattr(socket, "create_connection", rig.create_connection)
    monkeypatch.setattr(access, "is_public", lambda address: str(address) == PUBLIC or is_public(address))
    yield rig
    rig.listeners.close()
