"""The official client, on a real `sentinel mcp`."""

import json
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from tests.support.instance import AS_A_USER, BIN


class Host:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, *, is_error=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == is_error, result
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def propose(self, *targets, **arguments):
        return await self.call("propose_changes", targets=list(targets), **{"wait_seconds": 0, **arguments})

    async def refusal(self, tool="propose_changes", **arguments):
        return json.dumps(await self.call(tool, is_error=True, **arguments))


@asynccontextmanager
async def hosting(instance, *options, under=(*AS_A_USER,)):
    command, *arguments = map(str, [*under, BIN / "sentinel", "mcp", *options])
    async with Client(
        StdioServerParameters(command=command, args=arguments, env=instance.env, cwd=instance.files)
    ) as c:
        yield Host(c)
