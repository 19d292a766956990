from typing import Any

import click

from sentinel_client.commands.common import locations
from sentinel_client.commands.draft_options import draft_options
from sentinel_client.commands.outcome import EXIT_CODES_HELP, refusals


@click.command(
    "try",
    context_settings={"allow_interspersed_args": False},
    epilog=f"A command that fails gives its own exit code. Otherwise: {EXIT_CODES_HELP} "
    "Work that cannot land also gives 4.",
)
@click.option("--preview", is_flag=True, help="Show the briefing and the diff. Ask nothing, and keep nothing.")
@draft_options
def command(
    folders: tuple[str, ...],
    name: str | None,
    claw_id: str | None,
    key: str | None,
    preview: bool,
    no_wait: bool,
    as_json: bool,
    argv: tuple[str, ...],
    **reach: Any,
) -> None:
    """Run any command on a draft of your files, then confirm what it changed.

    The command sees its own writes, and your files stay untouched. When it ends, the difference becomes one proposal.
    With --draft, nothing is proposed until you ask, or press Ctrl-] while it runs.

    \b
    Examples:
      sentinel try -- prettier --write .
      sentinel try --preview -- mv *.pdf ~/Documents/
      sentinel try --allow example.org -- sh install.sh
      sentinel try --draft upgrade -- npm update
    """
    if preview and (name is not None or no_wait or as_json):
        raise click.UsageError("--preview keeps and proposes nothing, so it takes no --draft, --no-wait or --json")
    from sentinel_client.commands import asking
    from sentinel_client.drafts import proposing, running, telling
    from sentinel_client.drafts.store import Draft
    from sentinel_client.sandbox.setup import Command

    places, is_named = locations(), name is not None
    proposing.kept(places)
    claw_id, lasting = running.claw_for(places, name, claw_id, argv[0])
    draft = Draft(places, running.new_name(claw_id) if name is None else name)
    with refusals():
        ran = running.run(
            draft,
            Command(argv, claw_id, long_lived=is_named, **reach),
            folders,
            lasting=lasting,
            say=telling.say,
            on_key=(lambda: telling.review(draft)) if is_named else None,
            key=key,
        )
    if ran.has_joined:
        raise click.exceptions.Exit(ran.code)
    if preview:
        telling.preview(draft, ran.code)
    if is_named or (ran.code and (no_wait or as_json or not asking.can_ask())):
        with draft.turn():
            telling.set_aside(draft, ran.code, named=is_named)
    telling.finish(draft, ran.code, no_wait=no_wait, as_json=as_json)
