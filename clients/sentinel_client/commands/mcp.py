import click

from sentinel_client.commands.common import home_option, locations
from sentinel_client.mcp_server.start_up import quick_imports


@click.command("mcp")
@click.option(
    "--claw",
    "claw_id",
    metavar="ID",
    envvar="SENTINEL_CLAW",
    default="mcp",
    help="The Claw that the agent proposes as. [default: $SENTINEL_CLAW, or mcp]",
)
@home_option
def command(claw_id: str) -> None:
    """Serve an agent host over MCP on standard input and output.

    The agent gets tools to preview and propose changes. None of them approves.

    \b
    Examples:
      claude mcp add sentinel -- sentinel mcp --claw coder
      sentinel run --claw coder -- sentinel mcp
    """
    with quick_imports():
        from sentinel_client.mcp_server.server import serve

    serve(locations(), claw_id)
