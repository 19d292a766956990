"""A download by curl through the proxy of `sentinel try`, beside the same download without Sentinel."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from sentinel.protocol.text import show_size
from tests.bench.speed import against, medians
from tests.sandbox.support import started
from tests.support.instance import BIN

_BLOCK = bytes(1 << 20)
# Without --noproxy, curl would take the shorter way that a local service has.
CURL = "curl -fsS -o /dev/null -w '%{size_download} %{time_total}\\n' --noproxy"


def proxy(bench):
    blocks = bench.size(1024)
    size = blocks * len(_BLOCK)

    def seconds(line):
        received, taken = line.split()
        assert int(received) == size
        return float(taken)

    def through(options, path=""):
        print(f"{CURL} '' {options} http://{address}/{path} || echo failed", file=inside.stdin, flush=True)
        return inside.stdout.readline()

    def one_round():
        direct = bench.stand.run("sh", "-c", f"{CURL} '*' http://{address}/").stdout
        return map(seconds, (through("--proxytunnel"), through(""), direct))

    with serving(blocks) as address:
        argv = [BIN / "sentinel", "try", "--allow", address, "--", "sh"]
        with started(bench.stand, argv, stderr=subprocess.DEVNULL) as inside:
            through("", "small")  # so that the proxy's code is loaded
            before = peak_memory(inside.pid)
            tunnel, plain, direct = medians(bench.rounds, one_round)
            grown = peak_memory(inside.pid) - before
    work = f"{show_size(size)} through the proxy"
    yield f"{work}, in a tunnel", against(tunnel, direct, "directly"), "2×"
    yield f"{work}, as plain HTTP", f"{against(plain, direct, 'directly')}; memory grew by {show_size(grown)}", "2×"


def peak_memory(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@contextmanager
def serving(blocks):
    """Gives the address of a server that answers with so many blocks of zeros, or with none for /small."""

    def serve():
        with suppress(OSError):  # the listener was shut down
            while True:
                with listener.accept()[0] as client:
                    count = 0 if b"/small" in client.recv(1 << 16) else blocks
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count * len(_BLOCK)))
                    for _ in range(count):
                        client.sendall(_BLOCK)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
