"""All that joins one command's private network to the outside: the proxy, local services and `--port`."""

import errno
import os
import re
import shlex
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TextIO

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.hosts import Endpoint, HostPattern
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.plan import NetworkReport
from sentinel.protocol.text import listed
from sentinel_client.network import relay
from sentinel_client.network.access import LOOPBACK, Access, Refusal
from sentinel_client.network.journal import Journal
from sentinel_client.sandbox.setup import Command
from sentinel_client.sdk import blocking

# On the command's own loopback, above the ports that the kernel hands out.
PROXY_PORT = 61080
PROXY_VARIABLE = re.compile(r"(.*_)?(https?|ftp|all|no|socks|rsync|grpc)_proxy|(pip|npm_config)_proxy", re.IGNORECASE)
_FAMILIES = dict(zip(LOOPBACK, (socket.AF_INET, socket.AF_INET6), strict=True))
# The kernel's counts of packets that had no route, and of those that found no listener on loopback.
_FAILURES = {"OutNoRoutes", "AttemptFails", "NoPorts"}

MakeSocket = Callable[[socket.AddressFamily], socket.socket]


class Network:
    """Make it before the sandbox, `start` it before the command runs, and `close` it afterwards.

    `tell` shows one line to the person, and `draft` is the name that `sentinel draft allow` takes.
    `variables` are for the command's environment, where None unsets one.
    """

    def __init__(
        self,
        places: Locations,
        command: Command,
        confinement: Confinement,
        tell: Callable[[str], None],
        draft: str | None = None,
    ) -> None:
        if command.network and (command.allow or command.ports):
            raise SentinelError("nothing was run: --network shares the whole network, so leave out --allow and --port")
        self._places, self._command, self._tell, self._draft = places, command, tell, draft
        self._patterns = [_pattern(host) for host in (*command.allow, *confinement["hosts"])]
        self._has_proxy = not command.network and bool(self._patterns or command.long_lived)
        if self._has_proxy and PROXY_PORT in command.ports:  # or other users could reach hosts through it
            raise SentinelError(f"nothing was run: --port {PROXY_PORT} cannot be used, because the proxy has that port")
        self._journal = Journal(self._audit, tell)
        self._access = Access(self._journal, self._remedy)
        self._listeners = relay.Listeners()
        self._lock = threading.Lock()
        self._local_hosts: dict[int, str] = {}  # how each port of your loopback was allowed
        self._make_socket: MakeSocket
        self._counters: TextIO | None = None
        self._failures = 0  # of the command's own attempts to connect
        self._shown = _listen_outside(set(command.ports))
        self.variables = self._variables()

    def start(self, make_socket: MakeSocket, pid: int) -> None:
        """`make_socket` gives a new TCP socket in the private network, and `pid` is a process there."""
        if self._command.network:
            self._journal.note_open()
            return
        self._make_socket = make_socket
        self._counters = open(f"/proc/{pid}/net/snmp")  # noqa: SIM115
        for listener in self._shown:
            self._listeners.serve(listener, partial(self._show_server, listener.getsockname()[1]))
        if self._has_proxy:
            self._listeners.serve(_listen(make_socket(socket.AF_INET), LOOPBACK[0], PROXY_PORT), self._serve_proxy)
        for pattern in self._patterns:
            self._add(pattern)

    def allow(self, host: str) -> None:
        """Add a host while the command runs."""
        if self._command.network:
            raise SentinelError("this command has the whole network already")
        if not self._has_proxy:
            raise SentinelError("this command was started without a proxy. Start it again with --allow")
        self._add(_pattern(host))

    def report(self) -> NetworkReport:
        return self._journal.report()

    def close(self) -> None:
        self._listeners.close()
        for listener in self._shown:
            listener.close()
        if self._counters:
            with self._counters, self._lock:
                self._failures += _count_failures(self._counters.read())
            self._counters = None
        if not self._journal.flush():
            self._tell("The audit trail lacks some of this command's hosts, because the daemon did not take them.")

    def advice(self) -> str | None:
        """After `close`: the remedy to name if the command has failed, and the network may be the cause."""
        if refused := self._journal.still_refused():
            hosts = listed(list(dict.fromkeys(each.spelled() for each in refused)), 3)
            return f"It was not allowed to reach {hosts}. If it needs a host, run it with --allow HOST."
        if self._failures <= 0:
            return None
        if self._patterns:
            return (
                "It tried to connect without the proxy. A program that ignores https_proxy needs --network, "
                "and a service on this machine needs --allow localhost:PORT."
            )
        return "It tried to connect, and has no network. Give it a host with --allow HOST, or all with --network."

    def _variables(self) -> dict[str, str | None]:
        """The person's own proxy is out of the command's reach, and its address may hold a password."""
        if self._command.network:
            return {}
        variables: dict[str, str | None] = dict.fromkeys(filter(PROXY_VARIABLE.fullmatch, os.environ))
        if self._has_proxy:
            url = f"http://{LOOPBACK[0]}:{PROXY_PORT}"
            for name in ("http_proxy", "https_proxy", "all_proxy"):
                variables[name] = variables[name.upper()] = url
            variables["no_proxy"] = variables["NO_PROXY"] = "localhost,127.0.0.1,::1,0.0.0.0"
            # These come before a proxy in the person's .npmrc or pip.conf.
            variables |= dict.fromkeys(("npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY"), url)
            variables["NODE_USE_ENV_PROXY"] = "1"
        return variables

    def _add(self, pattern: HostPattern) -> None:
        """Programs reach `localhost` without a proxy, so a local service gets its port on the private loopback."""
        with self._lock:
            if not pattern.subdomains and pattern.host in ("localhost", *LOOPBACK):
                for port in pattern.ports:
                    if port not in self._local_hosts:
                        self._listen_inside(port)
                    is_only_one = self._local_hosts.get(port, pattern.host) == pattern.host
                    self._local_hosts[port] = pattern.host if is_only_one else "localhost"
            self._access.allow(pattern)

    def _listen_inside(self, port: int) -> None:
        if port in self._command.ports:
            raise SentinelError(f"port {port} cannot lead both in, by --port, and out, by --allow")
        try:
            listeners = _listen_on_loopback(self._make_socket, port)
        except OSError as error:
            raise SentinelError(f"localhost:{port} cannot be allowed: inside the sandbox, {_cause(error)}") from None
        for listener in listeners:
            self._listeners.serve(listener, partial(self._reach_service, port))

    def _serve_proxy(self, client: socket.socket) -> None:
        from sentinel_client.network import proxy, upstream  # most commands never connect, and need not load h11

        proxy.serve(client, self._access, upstream.Upstream(os.environ))

    def _reach_service(self, port: int, client: socket.socket) -> None:
        with self._lock:
            endpoint = Endpoint(self._local_hosts[port], port)
        with suppress(Refusal), self._access.connect(endpoint) as service:
            relay.join(client, service)

    def _show_server(self, port: int, visitor: socket.socket) -> None:
        for address, family in _FAMILIES.items():
            with self._make_socket(family) as server:
                server.settimeout(None)
                if server.connect_ex((address, port)) == 0:
                    relay.join(visitor, server)
                    return
            with self._lock:
                self._failures -= 1  # the kernel has counted ours too

    def _remedy(self, endpoint: Endpoint) -> str:
        host = shlex.quote(endpoint.spelled())
        if self._draft:
            return f"Add --allow {host}, or outside the draft run: sentinel draft allow {self._draft} {host}"
        return f"Add --allow {host}"

    def _audit(self, report: NetworkReport) -> None:
        program = os.path.basename(self._command.argv[0])[:200]
        blocking.call(
            self._places.approver_socket,
            "audit.network",
            claw_id=self._command.claw_id,
            program=program,
            network=report,
        )


def _pattern(host: str) -> HostPattern:
    try:
        return HostPattern.parse(host)
    except ValueError as error:
        raise SentinelError(str(error)) from None


def _listen_outside(ports: set[int]) -> list[socket.socket]:
    with ExitStack() as bound:
        listeners: list[socket.socket] = []
        for port in sorted(ports):
            try:
                listeners += map(bound.enter_context, _listen_on_loopback(socket.socket, port))
            except OSError as error:
                raise SentinelError(f"nothing was run: --port {port} cannot be used, because {_cause(error)}") from None
        bound.pop_all()
        return listeners


def _listen_on_loopback(make_socket: MakeSocket, port: int) -> list[socket.socket]:
    """On both addresses that `localhost` may mean."""
    listeners = []
    with ExitStack() as bound:
        for address, family in _FAMILIES.items():
            try:
                listeners.append(bound.enter_context(_listen(make_socket(family), address, port)))
            except OSError as error:
                if family == socket.AF_INET or error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                    raise
        bound.pop_all()
    return listeners


def _listen(listener: socket.socket, address: str, port: int) -> socket.socket:
    try:
        listener.settimeout(None)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(socket.SOMAXCONN)
    except OSError:
        listener.close()
        raise
    return listener


def _cause(error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return "that port is already in use"
    if error.errno == errno.EACCES:
        return "only root may listen on so low a port"
    return f"the system says: {error.strerror}"


def _count_failures(snmp: str) -> int:
    """/proc/net/snmp has pairs of lines: names, and their values."""
    rows = [line.split() for line in snmp.splitlines()]
    counters = (
        each for names, values in zip(rows[::2], rows[1::2], strict=True) for each in zip(names, values, strict=True)
    )
    return sum(int(value) for name, value in counters if name in _FAILURES)
