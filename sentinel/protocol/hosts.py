"""Hosts as `--allow` and the settings name them: `example.com`, `*.example.com:8443`, `localhost:5432`, `[::1]:80`."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple

from sentinel.protocol.text import clip, quoted

WEB_PORTS = (80, 443)

_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]*)\]|(?P<plain>[^:\[\]]*))(?::(?P<port>[0-9]{1,5}))?")
# The last label starts with a letter. Otherwise a resolver could take the name for an address, as it does `0x7f.1`.
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_LONGEST_NAME = 253

IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


class Endpoint(NamedTuple):
    """Where a connection goes. The host has one spelling: lower case, ASCII, and no dot at its end."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int | None = None) -> "Endpoint":
        host, port = _split(text)
        port = port or default_port
        if port is None:
            raise ValueError("the port is missing")
        return cls(_normalize(host), port)

    @property
    def address(self) -> IPAddress | None:
        """The host, if it is an address and not a name."""
        with suppress(ValueError):
            return ipaddress.ip_address(self.host)
        return None

    def __str__(self) -> str:
        return f"{self._bracketed}:{self.port}"

    def spelled(self, implied_ports: tuple[int, ...] = WEB_PORTS) -> str:
        """Without the port where that goes without saying. By default, this is what `--allow` needs."""
        return self._bracketed if self.port in implied_ports else str(self)

    @property
    def _bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


class HostPattern(NamedTuple):
    host: str
    ports: tuple[int, ...]
    subdomains: bool  # it matches the names below `host`, at any depth, and not `host` itself

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        try:
            host, port = _split(text.removeprefix("*."))
            pattern = cls(_normalize(host), (port,) if port else WEB_PORTS, text.startswith("*."))
            if pattern.subdomains and not _NAME.fullmatch(pattern.host):
                raise ValueError("an address has no subdomains")
        except ValueError as error:
            raise ValueError(
                f"{quoted(clip(text, 100), None)} is not a host: {error}. "
                "Write it as example.com, *.example.com or localhost:5432"
            ) from None
        return pattern

    def matches(self, endpoint: Endpoint) -> bool:
        if endpoint.port not in self.ports:
            return False
        if self.subdomains:
            return endpoint.host.endswith(f".{self.host}")
        return endpoint.host == self.host


def check_host(text: str) -> str:
    """Return the text if it is a valid pattern. Otherwise raise a ValueError that says how to write one."""
    HostPattern.parse(text)
    return text


def _split(text: str) -> tuple[str, int | None]:
    if "/" in text:
        raise ValueError("a scheme or a path is no part of one")
    found = _HOST_AND_PORT.fullmatch(text)
    if not found:
        raise ValueError("a port is a number, and an IPv6 address goes in brackets")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 1 << 16:
        raise ValueError("a port lies between 1 and 65535")
    return found["bracketed"] or found["plain"] or "", port


def _normalize(host: str) -> str:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if "%" not in host:  # a zone is free text
            return str(getattr(address, "ipv4_mapped", None) or address)
    with suppress(UnicodeError):
        name = host.encode("idna").decode().lower().removesuffix(".")
        if len(name) <= _LONGEST_NAME and _NAME.fullmatch(name):
            return name
    raise ValueError("it is neither a name nor an address")
