"""The HTTP proxy that a confined command speaks to. All that it reads from the command is untrusted.

A connection serves one request: a tunnel (`CONNECT host:port`), or a plain request (`GET http://host/path`). A plain
request is parsed by h11 and written anew, so nothing in it can pass for a second request to another host.
"""

import re
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

import h11

from sentinel.protocol.hosts import Endpoint
from sentinel_client.network import relay
from sentinel_client.network.access import SECONDS_TO_CONNECT, Access, Refusal, unreachable
from sentinel_client.network.upstream import Proxy, Upstream

LARGEST_HEAD = 1 << 16
SECONDS_FOR_HEAD = 10
_CHUNK = 1 << 18
_SECONDS_TO_LINGER = 2
_URL = re.compile(r"http://(?P<authority>[^/?#@]*)(?P<path>[/?][^#]*)?", re.IGNORECASE)
_FOR_ONE_HOP = {b"connection", b"keep-alive", b"te", b"upgrade"}

Headers = list[tuple[bytes, bytes]]


class _Reader:
    """The HTTP events that arrive on a socket. Raises ConnectionError or h11.RemoteProtocolError at a bad end."""

    def __init__(self, connection: socket.socket, answering: h11.Request | None = None) -> None:
        self._connection = connection
        self._parser = h11.Connection(h11.CLIENT if answering else h11.SERVER, LARGEST_HEAD)
        if answering:
            self._parser.send(answering)  # how a response is framed depends on its request

    def next(self, deadline: float | None = None, chunk: int = LARGEST_HEAD // 4) -> h11.Event:
        while not isinstance(event := self._parser.next_event(), h11.Event):
            if deadline is not None:
                self._connection.settimeout(max(deadline - time.monotonic(), 0.001))
            self._parser.receive_data(self._connection.recv(chunk))
        if isinstance(event, h11.ConnectionClosed):
            raise ConnectionError("the connection was closed")
        return event

    @property
    def unparsed(self) -> bytes:
        return self._parser.trailing_data[0]


def serve(client: socket.socket, access: Access, upstream: Upstream) -> None:
    """Serve one connection to its end. Raises OSError if a side goes away."""
    reader = _Reader(client)
    try:
        request = _read_request(reader)
        if request.method == b"CONNECT":
            _tunnel(client, reader, request, access, upstream)
        else:
            _forward(client, reader, request, access, upstream)
    except Refusal as refusal:
        _refuse(client, refusal)


def _read_request(reader: _Reader) -> h11.Request:
    try:
        request = reader.next(time.monotonic() + SECONDS_FOR_HEAD)
    except h11.RemoteProtocolError as error:
        raise Refusal(HTTPStatus(error.error_status_hint), "Sentinel's proxy cannot read this request") from None
    assert isinstance(request, h11.Request)
    names = {name for name, _ in request.headers}
    if {b"content-length", b"transfer-encoding"} <= names:  # two servers might disagree on where it ends
        raise Refusal(HTTPStatus.BAD_REQUEST, "Sentinel's proxy takes no request with two lengths")
    if request.method.upper() in (b"TRACE", b"TRACK"):  # the answer would repeat the credentials of the next proxy
        raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Sentinel's proxy does not trace")
    return request


def _endpoint(authority: str, default_port: int | None = None) -> Endpoint:
    try:
        return Endpoint.parse(authority, default_port)
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"Sentinel's proxy cannot read the host: {error}") from None


def _tunnel(client: socket.socket, reader: _Reader, request: h11.Request, access: Access, upstream: Upstream) -> None:
    endpoint = _endpoint(request.target.decode())
    access.check(endpoint)
    proxy = upstream.proxy_for(endpoint, tunnel=True)
    with proxy.connect() if proxy else access.connect(endpoint) as server:
        early = b""
        if proxy:
            access.journal.note_reached(endpoint)
            early = _ask_for_tunnel(server, proxy, endpoint)
        client.sendall(_head(200, b"Connection established", []) + early)
        server.sendall(reader.unparsed)
        relay.join(client, server)


def _ask_for_tunnel(server: socket.socket, proxy: Proxy, endpoint: Endpoint) -> bytes:
    """Returns what has come through the tunnel already."""
    target = str(endpoint).encode()
    request = h11.Request(method=b"CONNECT", target=target, headers=[(b"Host", target), *proxy.headers])
    reader, deadline = _Reader(server, request), time.monotonic() + SECONDS_TO_CONNECT
    try:
        server.sendall(h11.Connection(h11.CLIENT).send(request))
        while not isinstance(response := reader.next(deadline), h11.Response):
            pass
    except h11.RemoteProtocolError:
        raise Refusal(HTTPStatus.BAD_GATEWAY, "Sentinel cannot read the answer of your own proxy") from None
    except OSError as error:
        raise unreachable("your own proxy", error) from None
    if response.status_code >= 300:
        raise Refusal(HTTPStatus.BAD_GATEWAY, f"Your own proxy answered {response.status_code} for {endpoint}")
    return reader.unparsed


def _forward(client: socket.socket, reader: _Reader, request: h11.Request, access: Access, upstream: Upstream) -> None:
    url = _URL.fullmatch(request.target.decode())
    if not url:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Sentinel's proxy takes only CONNECT, and URLs that start with http://")
    endpoint = _endpoint(url["authority"], 80)
    access.check(endpoint)
    proxy = upstream.proxy_for(endpoint, tunnel=False)

    # The Host header is the one that was checked: a server may answer for other names too.
    authority, target = endpoint.spelled(implied_ports=(80,)), "/" + (url["path"] or "").removeprefix("/")
    headers = [(b"Host", authority.encode()), *_passed_on(request.headers.raw_items()), (b"Connection", b"close")]
    if proxy:
        target, headers = f"http://{authority}{target}", headers + proxy.headers
    outgoing = h11.Request(method=request.method, target=target, headers=headers)

    with proxy.connect() if proxy else access.connect(endpoint) as server:
        access.journal.note_reached(endpoint)
        relay.both_ways(
            client,
            server,
            lambda: _pass_request(outgoing, reader, client, server),
            lambda: _pass_response(_Reader(server, outgoing), server, client, request.http_version),
        )


def _pass_request(request: h11.Request, reader: _Reader, client: socket.socket, server: socket.socket) -> None:
    writer = h11.Connection(h11.CLIENT)
    try:
        with suppress(BrokenPipeError):  # a server may answer and hang up before it has read the body
            server.sendall(writer.send(request))
            while isinstance(event := reader.next(chunk=_CHUNK), h11.Data):
                server.sendall(writer.send(event))
            server.sendall(writer.send(h11.EndOfMessage()))
    except h11.RemoteProtocolError:
        raise ConnectionAbortedError from None
    while client.recv(_CHUNK):  # a second request is not served
        pass
    relay.shut_down(server, socket.SHUT_WR)


def _pass_response(reader: _Reader, server: socket.socket, client: socket.socket, client_version: bytes) -> None:
    """Only the head is rewritten. The server closes the connection after the body, so that can be poured as it is."""
    try:
        while isinstance(response := reader.next(), h11.InformationalResponse):
            if client_version != b"1.0":
                client.sendall(_head(response.status_code, response.reason, _passed_on(response.headers.raw_items())))
    except (h11.RemoteProtocolError, ConnectionError):
        client.sendall(_refusal(Refusal(HTTPStatus.BAD_GATEWAY, "Sentinel's proxy got no answer that it can read")))
        relay.shut_down(client, socket.SHUT_WR)
        return
    assert isinstance(response, h11.Response)
    headers = [*_passed_on(response.headers.raw_items()), (b"Connection", b"close")]
    if client_version != b"1.0":
        client.sendall(_head(response.status_code, response.reason, headers) + reader.unparsed)
        relay.pour(server, client)
        return

    # HTTP/1.0 has no chunks, so h11 takes them apart.
    headers = [(name, value) for name, value in headers if name.lower() != b"transfer-encoding"]
    client.sendall(_head(response.status_code, response.reason, headers))
    try:
        while isinstance(event := reader.next(chunk=_CHUNK), h11.Data):
            client.sendall(event.data)
    except h11.RemoteProtocolError:
        raise ConnectionAbortedError from None
    relay.shut_down(client, socket.SHUT_WR)


def _passed_on(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in {b"host", *_FOR_ONE_HOP} and not name.lower().startswith(b"proxy-")
    ]


def _head(status: int, reason: bytes, headers: Headers) -> bytes:
    lines = [b"HTTP/1.1 %d %s" % (status, reason), *(b"%s: %s" % header for header in headers)]
    return b"\r\n".join([*lines, b"", b""])


def _refusal(refusal: Refusal) -> bytes:
    reason = refusal.reason.encode("ascii", "backslashreplace")
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % (len(reason) + 1))]
    return _head(refusal.status, reason, [*headers, (b"Connection", b"close")]) + reason + b"\n"


def _refuse(client: socket.socket, refusal: Refusal) -> None:
    """Closing with unread input would reset the connection, and the client might never see the reason."""
    client.sendall(_refusal(refusal))
    client.shutdown(socket.SHUT_WR)
    client.settimeout(_SECONDS_TO_LINGER)
    deadline = time.monotonic() + _SECONDS_TO_LINGER
    while client.recv(_CHUNK) and time.monotonic() < deadline:
        pass
