import os
from typing import Any

import click

from sentinel_client.commands.common import locations
from sentinel_client.commands.draft_options import draft_options
from sentinel_client.commands.outcome import EXIT_CODES_HELP


@click.command(
    "agent",
    context_settings={"allow_interspersed_args": False},
    epilog=f"An agent that fails gives its own exit code. Otherwise, for the last proposal: {EXIT_CODES_HELP}",
)
@click.option(
    "--env",
    "passed",
    metavar="NAME",
    multiple=True,
    help="Pass this variable on, although it looks like a secret. May be repeated.",
)
@click.option(
    "--preview", is_flag=True, help="Mark no turns. At the end, show the briefing and the diff, and keep nothing."
)
@draft_options
def command(
    passed: tuple[str, ...],
    preview: bool,
    key: str | None,
    folders: tuple[str, ...],
    name: str | None,
    claw_id: str | None,
    no_wait: bool,
    as_json: bool,
    argv: tuple[str, ...],
    **reach: Any,
) -> None:
    """Run a coding agent on a draft, and review its work turn by turn.

    Each turn of claude, codex or gemini begins with your latest changes, and ends with a proposal of what is new.
    Press Ctrl-] to answer it. At its next turn the model is told what landed, and gets your notes. It can reach its
    maker's model and sign-in hosts, and those that you allow. Any other command runs without turns.

    \b
    Examples:
      sentinel agent -- claude
      sentinel agent --allow example.org --hide .env -- codex
      sentinel agent --draft gemini-3fa90c -- gemini --resume latest
    """
    if any("=" in each for each in passed):
        raise click.UsageError("--env takes only a name. Set the variable in front of `sentinel agent`.")
    if preview and (name is not None or no_wait or as_json):
        raise click.UsageError("--preview keeps and proposes nothing, so it takes no --draft, --no-wait or --json")
    from sentinel_client.agents.running import Agent
    from sentinel_client.sandbox.setup import Command

    claw_id = claw_id or os.path.basename(argv[0])[:200] or "command"
    to_run = Command(argv, claw_id, long_lived=not preview, **reach)
    agent = Agent(locations(), to_run, name, passed, key, _lasting_options(), preview=preview)
    ran = agent.run(folders)
    if ran.has_joined:
        raise click.exceptions.Exit(ran.code)
    agent.finish(ran.code, no_wait=no_wait, as_json=as_json)


def _lasting_options() -> list[str]:
    """The options that were given and that a later run in the same draft needs again."""
    context, words = click.get_current_context(), list[str]()
    given = context.params | {"home": context.meta.get("home")}
    for option in context.command.params:
        value = given.get(option.name or "")
        if value and option.name not in ("name", "no_wait", "as_json", "argv"):
            for each in value if isinstance(value, tuple) else [value]:
                words += [option.opts[0]] if each is True else [option.opts[0], str(each)]
    return words
