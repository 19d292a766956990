from datetime import UTC, datetime

import click

from sentinel.protocol.locations import spellings
from sentinel.protocol.text import clip, escape, quoted, short_id, shorten_home, show_size
from sentinel_client.commands import display
from sentinel_client.commands.arguments import absolute
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option


@click.group("draft")
@home_option
def command() -> None:
    """List, read, propose and discard the drafts that `sentinel try` has kept.

    \b
    Examples:
      sentinel draft list
      sentinel draft diff upgrade
      sentinel draft propose upgrade
      sentinel draft discard upgrade
    """


@command.command("list")
@json_option
@home_option
def list_drafts(as_json: bool) -> None:
    """Show each draft, and each Claw for which files are kept.

    \b
    Examples:
      sentinel draft list --json | jq -r '.drafts[].name'
    """
    from sentinel_client.drafts.proposing import kept
    from sentinel_client.drafts.store import space

    drafts = [(draft, space(draft.folder)) for draft in kept(locations())]
    claws = {folder.name: space(folder) for folder in sorted(locations().private.glob("homes/*"))}
    if as_json:
        shown = ("claw_id", "folders", "commands", "proposal")
        listed = [
            {"name": draft.name, "bytes": size, **{key: value for key, value in draft.record.items() if key in shown}}
            for draft, size in drafts
        ]
        return display.print_json({"drafts": listed, "claws": claws})
    rows = [
        (
            draft.name,
            display.time_since(datetime.fromtimestamp(draft.record["began_ns"] / 1e9, UTC).isoformat()),
            show_size(size),
            short_id(draft.record["proposal"] or "-"),
            " ".join(quoted(shorten_home(folder)) for folder in draft.record["folders"]),
            escape(clip("".join(draft.record["commands"][-1:]), 60)),
        )
        for draft, size in drafts
    ]
    heads = ("NAME", "AGE", "SIZE", "PROPOSAL", "FOLDERS", "LAST COMMAND")
    lines = display.table([heads, *rows]) if rows else ["There are no drafts."]
    if claws:
        lines += ["", "Kept for Claws (`sentinel draft discard --claw ID` forgets it):"]
        lines += display.table([(name, show_size(size)) for name, size in claws.items()], "  ")
    return display.print_lines(lines)


@command.command("diff")
@click.argument("name")
@home_option
def diff(name: str) -> None:
    """Show what a draft would change.

    \b
    Examples:
      sentinel draft diff upgrade
    """
    from sentinel_client.drafts import diff, telling
    from sentinel_client.drafts.difference import compare
    from sentinel_client.drafts.planning import Planner
    from sentinel_client.drafts.proposing import Findings

    with telling.opened(locations(), name) as draft, compare(draft, despite_conflicts=True) as difference:
        lines = list(diff.lines(difference, Planner(difference).targets))
    display.page(lines or ["The draft changes nothing."])
    telling.tell_findings(draft, Findings(0, sorted(difference.conflicts), difference.scan.lost))


@command.command("propose", epilog=EXIT_CODES_HELP)
@click.argument("name")
@click.option("--despite-conflicts", is_flag=True, help="Also replace or delete what you have changed meanwhile.")
@click.option("--without", type=click.Path(), multiple=True, help="Leave this file or folder out. May be repeated.")
@no_wait_option
@json_option
@home_option
def propose(name: str, despite_conflicts: bool, without: tuple[str, ...], no_wait: bool, as_json: bool) -> None:
    """Propose what a draft changes. The draft is kept until all of it has landed.

    \b
    Examples:
      sentinel draft propose upgrade
      sentinel draft propose upgrade --without .git
    """
    from sentinel_client.drafts import telling

    with telling.opened(locations(), name) as draft:
        telling.take_back_proposal(draft)
        unwanted = [spellings(absolute(path))[1] for path in without]
        proposal = telling.hand_in(draft, despite_conflicts=despite_conflicts, without=unwanted)
    telling.see_through(draft, proposal, no_wait=no_wait, as_json=as_json)


@command.command("discard")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--claw", "claw_id", metavar="ID", help="Forget what this Claw wrote elsewhere, such as its login.")
@home_option
def discard(names: tuple[str, ...], claw_id: str | None) -> None:
    """Throw drafts away. Your own files are not touched.

    \b
    Examples:
      sentinel draft discard upgrade
      sentinel draft discard --claw claude
    """
    if not names and claw_id is None:
        raise click.UsageError("give the names of drafts, or --claw")
    from sentinel_client.drafts.elsewhere import Elsewhere
    from sentinel_client.drafts.store import Draft

    for draft in [Draft.find(locations(), name) for name in dict.fromkeys(names)]:
        with draft.held():
            draft.discard()
        click.echo(f'Discarded the draft "{draft.name}".')
    if claw_id is not None:
        if not (kept := Elsewhere.of_claw(locations(), claw_id)).folder.exists():
            raise click.ClickException(f"nothing is kept for the Claw {quoted(claw_id)}")
        kept.forget()
        click.echo(f"Forgot what was kept for the Claw {quoted(claw_id)}.")
