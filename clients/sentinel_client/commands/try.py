import os
import re

import click

from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option, refusals


@click.command(
    "try",
    context_settings={"allow_interspersed_args": False},
    epilog=f"A command that fails gives its own exit code. Otherwise: {EXIT_CODES_HELP}",
)
@click.option(
    "--in",
    "folders",
    metavar="FOLDER",
    type=click.Path(exists=True, file_okay=False),
    multiple=True,
    help="Draft this folder instead of the current one. May be repeated.",
)
@click.option("--draft", "name", metavar="NAME", help="Begin this draft or go on in it, and propose nothing yet.")
@click.option(
    "--claw",
    "claw_id",
    metavar="ID",
    help="Act as this Claw, and keep for it what it writes elsewhere, such as its login. [default: the command's name]",
)
@click.option(
    "--read",
    "readable",
    type=click.Path(exists=True),
    multiple=True,
    help="Show this hidden file or folder, such as ~/.ssh, read-only. May be repeated.",
)
@click.option("--network", is_flag=True, help="Share this machine's network, its local services included.")
@no_wait_option
@json_option
@home_option
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    folders: tuple[str, ...],
    name: str | None,
    claw_id: str | None,
    readable: tuple[str, ...],
    network: bool,
    no_wait: bool,
    as_json: bool,
    argv: tuple[str, ...],
) -> None:
    """Run any command on a draft of this folder, then confirm what it changed.

    The command sees its own writes, and your files stay untouched. When it ends, the difference becomes one proposal.

    \b
    Examples:
      sentinel try -- prettier --write .
      sentinel try --claw claude --network -- claude
      sentinel try --in ~ --network -- sh install.sh
      sentinel try --draft upgrade -- npm update
    """
    from sentinel_client.drafts import proposing, running, telling
    from sentinel_client.drafts.store import Draft

    places, program = locations(), os.path.basename(argv[0].rstrip("/"))[:200] or "command"
    stem = re.sub(r"\W+", "-", claw_id or program).strip("-")[:30] or "draft"
    draft = Draft(places, f"{stem}-{os.urandom(3).hex()}" if name is None else name)
    proposing.kept(places)
    if not draft.load():
        draft.begin(claw_id or program, lasting=bool(claw_id))
    elif claw_id not in (None, draft.record["claw_id"]):
        raise click.UsageError(f'the draft "{draft.name}" belongs to another Claw; leave --claw out to go on in it')
    if not folders and not draft.covers(os.getcwd()):
        folders = (os.getcwd(),)
    with refusals():
        confinement = proposing.confine(draft, folders)

    with draft.held():
        draft.load()
        try:
            code, at_home = running.run(draft, running.Command(argv, folders, readable, network), confinement)
        finally:
            if not draft.record["commands"]:
                draft.discard()
        telling.tell_home(draft, at_home)
        if code or name is not None:
            telling.set_aside(draft, code, named=name is not None)
        proposal = telling.hand_in(draft)
    telling.see_through(draft, proposal, no_wait=no_wait, as_json=as_json)
