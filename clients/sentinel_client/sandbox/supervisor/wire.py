"""Messages on a Unix stream socket: a length, a JSON object, and any descriptors that go with it."""

import array
import json
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]

_LENGTH = struct.Struct("I")
_MOST_BYTES, _MOST_DESCRIPTORS = 64 << 20, 250


def send(connection: socket.socket, message: Message, descriptors: Sequence[int] = ()) -> None:
    text = json.dumps(message).encode()
    data = _LENGTH.pack(len(text)) + text
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
    sent = connection.sendmsg([data], rights, socket.MSG_NOSIGNAL)
    if sent < len(data):
        connection.sendall(data[sent:], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> tuple[Message, list[int]]:
    """Raises ConnectionError if the other end has gone."""
    descriptors = array.array("i")
    room = socket.CMSG_SPACE(_MOST_DESCRIPTORS * descriptors.itemsize)
    head, attached, _, _ = connection.recvmsg(_LENGTH.size, room, socket.MSG_CMSG_CLOEXEC | socket.MSG_WAITALL)
    for _, _, data in attached:
        descriptors.frombytes(data)
    if len(head) < _LENGTH.size or (length := _LENGTH.unpack(head)[0]) > _MOST_BYTES:
        raise ConnectionResetError
    text = b""
    while len(text) < length:
        if not (part := connection.recv(length - len(text))):
            raise ConnectionResetError
        text += part
    return json.loads(text), list(descriptors)


def ask(connection: socket.socket, request: Message) -> tuple[Message, list[int]]:
    send(connection, request)
    return receive(connection)


def close_all(descriptors: Sequence[int]) -> None:
    for each in descriptors:
        os.close(each)
