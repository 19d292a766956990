"""The person's own proxy, as the variables outside the sandbox name it."""

import ipaddress
import socket
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from sentinel.protocol.hosts import Endpoint
from sentinel_client.network.access import SECONDS_TO_CONNECT, Refusal, is_loopback, unreachable

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Proxy(NamedTuple):
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]]  # its credentials, which go to it alone

    def connect(self) -> socket.socket:
        try:
            connection = socket.create_connection((self.host, self.port), SECONDS_TO_CONNECT)
            if self.tls:
                from sentinel_client.network.tls import decrypted

                return decrypted(connection, self.host)
        except OSError as error:
            raise unreachable("your own proxy", error) from None
        return connection


class Upstream:
    """Where both spellings of a variable are set, the lower-case one wins, as it does for curl and Python."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def proxy_for(self, endpoint: Endpoint, *, tunnel: bool) -> Proxy | None:
        exceptions = self._variable("no_proxy").lower().replace(",", " ").split()
        if is_loopback(endpoint) or any(_is_exception(entry, endpoint) for entry in exceptions):
            return None
        if not tunnel:
            names = ["http_proxy", "all_proxy"]
        elif endpoint.port == 80:  # some clients tunnel plain HTTP too
            names = ["http_proxy", "https_proxy", "all_proxy"]
        else:
            names = ["https_proxy", "all_proxy"]
        for name in names:
            if text := self._variable(name):
                return _parse(name, text)
        return None

    def _variable(self, name: str) -> str:
        return self._environment.get(name, self._environment.get(name.upper(), "")).strip()


def _parse(name: str, text: str) -> Proxy:
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in _DEFAULT_PORTS and url.hostname:
            headers = []
            if url.username is not None:
                credentials = unquote_to_bytes(f"{url.username}:{url.password or ''}")
                headers.append((b"Proxy-Authorization", b"Basic " + b64encode(credentials)))
            host = url.hostname.encode("idna").decode()
            return Proxy(host, url.port or _DEFAULT_PORTS[url.scheme], url.scheme == "https", headers)
    # The value may hold a password, so it is not shown.
    raise Refusal(HTTPStatus.BAD_GATEWAY, f"Sentinel cannot use your {name}: it is no http:// or https:// proxy")


def _is_exception(entry: str, endpoint: Endpoint) -> bool:
    """An entry of `no_proxy` is `*`, a range of addresses, or a host with its subdomains and perhaps a port."""
    if entry == "*":
        return True
    if endpoint.address is not None:
        with suppress(ValueError):
            return endpoint.address in ipaddress.ip_network(entry, strict=False)
    try:
        host, port = Endpoint.parse(entry.lstrip("*."), endpoint.port)
    except ValueError:
        return False
    return port == endpoint.port and f".{endpoint.host}".endswith(f".{host}")
