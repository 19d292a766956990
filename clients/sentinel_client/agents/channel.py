"""The socket on which the hooks ask. It takes two words and no arguments, because the agent can write to it too."""

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.protocol.locations import socket_address
from sentinel.protocol.text import escape

SOCKET_NAME = "turns.sock"
_SECONDS_TO_ASK = 5
_LONGEST_WORD = 16


class Answer(NamedTuple):
    for_person: str = ""
    for_model: str = ""
    delivered: Callable[[], None] | None = None  # called once the hook has the answer


@contextmanager
def serving(folder: Path, start_event: str, handlers: Mapping[str, Callable[[], Answer]]) -> Iterator[None]:
    """Answer one hook at a time, on a thread. Leaving the block waits for the answer that is under way."""

    def serve() -> None:
        while not closed.is_set():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(_SECONDS_TO_ASK)
                if handler := handlers.get(connection.recv(_LONGEST_WORD).decode("latin-1").strip()):
                    answer = _answer_of(handler)
                    connection.sendall(_as_hook_output(answer, start_event))
                    if answer.delivered:
                        answer.delivered()

    closed = threading.Event()
    with socket.socket(socket.AF_UNIX) as listener:
        with socket_address(folder / SOCKET_NAME) as address:
            listener.bind(address)
        listener.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            closed.set()
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def _answer_of(handler: Callable[[], Answer]) -> Answer:
    """The thread must outlive any failure, or the host would wait for its next hook for an hour."""
    try:
        return handler()
    except Exception as error:
        return Answer(f"Sentinel: the hook failed, and the draft keeps all the work: {escape(str(error))}")


def _as_hook_output(answer: Answer, start_event: str) -> bytes:
    """The three hosts agree on these fields."""
    output: dict[str, object] = {}
    if answer.for_person:
        output["systemMessage"] = answer.for_person
    if answer.for_model:
        output["hookSpecificOutput"] = {"hookEventName": start_event, "additionalContext": answer.for_model}
    return json.dumps(output).encode()
