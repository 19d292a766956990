"""The hook that a host runs inside the sandbox. It is a script on the standard library alone, to start quickly.

    hook.py SOCKET start|end

It sends the word, and prints the answer, which is the JSON that the host expects of a hook.
"""

import json
import socket
import sys


def main(path: str, word: str) -> None:
    sys.stdin.buffer.read()  # the host's account of the turn; it takes a pipe that breaks for an error
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            connection.sendall(f"{word}\n".encode())
            answer = connection.makefile().read()
    except OSError as error:
        answer = json.dumps({"systemMessage": f"Sentinel does not answer ({error.strerror}). The draft is kept."})
    print(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
