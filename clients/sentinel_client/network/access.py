"""What a command may reach, and connecting to it.

1. A name that is not allowed is never resolved, because the query itself would carry data out.
2. An allowed name is resolved once, and the connection goes to an address that was checked.
3. An address that is not public is reached only if that very address is allowed, or `localhost` for loopback.
   So an allowed name cannot be pointed at a service on this machine or on its local network.

With a proxy of the person's own, that proxy resolves the name, and the last two rules are its to keep.
"""

import ipaddress
import socket
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from sentinel.protocol.hosts import Endpoint, HostPattern, IPAddress
from sentinel.protocol.text import escape
from sentinel_client.network.journal import MOST_HOSTS, Journal

LOOPBACK = ("127.0.0.1", "::1")
SECONDS_TO_CONNECT = 30
_SECONDS_BEFORE_NEXT_ADDRESS = 3
# These count as public, but have an IPv4 address in their last 32 bits: NAT64, and the IPv4-compatible form.
_CARRYING_IPV4 = (ipaddress.ip_network("64:ff9b::/96"), ipaddress.ip_network("::/96"))
_LOCAL_NAT64 = ipaddress.ip_network("64:ff9b:1::/48")

Resolver = Callable[[str], Sequence[str]]


class Refusal(Exception):
    """Why a request is not served. The reason goes into the status line, which is all that most clients show."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


def resolve(name: str) -> list[str]:
    return [str(each[4][0]) for each in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


def is_public(address: IPAddress) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRYING_IPV4):
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address.is_site_local or address in _LOCAL_NAT64:
            return False
    return address.is_global and not address.is_multicast


def is_loopback(endpoint: Endpoint) -> bool:
    if endpoint.address is not None:
        return endpoint.address.is_loopback
    return f".{endpoint.host}".endswith(".localhost")


class Access:
    """`remedy` gives the words that tell how to allow an endpoint."""

    def __init__(self, journal: Journal, remedy: Callable[[Endpoint], str], resolver: Resolver = resolve) -> None:
        self.journal = journal
        self._remedy, self._resolver = remedy, resolver
        self._patterns: tuple[HostPattern, ...] = ()

    def allow(self, pattern: HostPattern) -> None:
        self._patterns += (pattern,)

    def check(self, endpoint: Endpoint) -> None:
        """Raise a Refusal unless the list has it."""
        if not self._is_listed(endpoint):
            raise self._refuse(endpoint, f"it is not allowed. {self._remedy(endpoint)}")
        if not self.journal.has_room_for(endpoint):
            raise self._refuse(endpoint, f"one run may reach {MOST_HOSTS:,} hosts. Start it again")

    def connect(self, endpoint: Endpoint) -> socket.socket:
        """Connect to an allowed endpoint directly."""
        self.check(endpoint)
        try:
            connection = _connect_to_first(self._permitted_addresses(endpoint))
        except OSError as error:
            raise unreachable(str(endpoint), error) from None
        self.journal.note_reached(endpoint)
        return connection

    def _is_listed(self, endpoint: Endpoint) -> bool:
        spellings = [endpoint]
        if endpoint.host in LOOPBACK:
            spellings.append(endpoint._replace(host="localhost"))
        elif endpoint.host == "localhost":
            spellings += [endpoint._replace(host=address) for address in LOOPBACK]
        return any(pattern.matches(each) for pattern in self._patterns for each in spellings)

    def _permitted_addresses(self, endpoint: Endpoint) -> list[Endpoint]:
        if endpoint.address is not None:
            return [endpoint]
        addresses = LOOPBACK if is_loopback(endpoint) else self._resolver(endpoint.host)
        found = [Endpoint(each.partition("%")[0], endpoint.port) for each in dict.fromkeys(addresses)]
        permitted = [each for each in found if is_public(ipaddress.ip_address(each.host)) or self._is_listed(each)]
        if not permitted:
            raise self._refuse(endpoint, f"it leads to the local address {found[0].host}. {self._remedy(found[0])}")
        return permitted

    def _refuse(self, endpoint: Endpoint, cause: str) -> Refusal:
        reason = f"Sentinel refused {endpoint.spelled()}: {cause}"
        self.journal.note_refused(endpoint, reason)
        return Refusal(HTTPStatus.FORBIDDEN, reason)


def unreachable(what: str, error: OSError) -> Refusal:
    return Refusal(HTTPStatus.BAD_GATEWAY, f"Sentinel cannot reach {what}: {escape(error.strerror or str(error))}")


def _connect_to_first(addresses: Iterable[Endpoint]) -> socket.socket:
    """Only the last address gets the full time, so that a dead route, often IPv6, delays little."""
    *earlier, last = addresses
    for each in earlier:
        try:
            return socket.create_connection(each, _SECONDS_BEFORE_NEXT_ADDRESS)
        except OSError:
            continue
    return socket.create_connection(last, SECONDS_TO_CONNECT)
