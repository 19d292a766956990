"""How soon `sentinel mcp` answers a host, beside an empty server on the same package."""

import json
import subprocess
import sys
import time
from statistics import median

from tests.support.instance import BIN

EMPTY_SERVER = """
import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def serve(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(serve, Server("empty"))
"""
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def mcp_start(bench):
    servers = [BIN / "sentinel", "mcp"], [sys.executable, "-c", EMPTY_SERVER]
    rounds = [[first_answer(bench.stand, argv) for argv in servers] for _ in range(bench.rounds)]
    ours, empty = map(median, zip(*rounds, strict=True))
    figure = f"{ours:.2f} s, {ours / empty:.2f}× an empty server on the `mcp` package ({empty:.2f} s)"
    yield "`sentinel mcp`, start to its first answer", figure


def first_answer(stand, argv):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
    started = time.perf_counter()
    with subprocess.Popen(argv, env=stand.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(request, file=server.stdin, flush=True)
        assert "serverInfo" in json.loads(server.stdout.readline())["result"]
        return time.perf_counter() - started
