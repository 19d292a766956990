from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import spellings
from sentinel.protocol.text import clip, count, escape, quoted, short_id, shorten_home, show_size
from sentinel_client.commands import display
from sentinel_client.commands.arguments import absolute, age
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.completion import complete_drafts
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option
from sentinel_client.network.options import HOST

if TYPE_CHECKING:
    from sentinel_client.drafts.store import Draft

name_argument = click.argument("name", shell_complete=complete_drafts)


@click.group("draft")
@home_option
def command() -> None:
    """List, read, sync, propose and discard the drafts of `sentinel try` and `sentinel agent`.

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
    from sentinel.protocol.space import disk_usage
    from sentinel_client.drafts.proposing import kept

    drafts = sorted(({**_facts(each), "bytes": disk_usage(each.folder)} for each in kept(locations())), key=_began)
    claws = {folder.name: disk_usage(folder) for folder in sorted(locations().private.glob("homes/*"))}
    if as_json:
        return display.print_json({"drafts": drafts, "claws": claws})
    rows = [
        (
            draft["name"],
            draft["state"],
            display.time_since(draft["began_at"]) if draft["began_at"] else "-",
            show_size(draft["bytes"]),
            short_id(draft["proposal"] or "-"),
            " ".join(quoted(shorten_home(folder)) for folder in draft["folders"]),
            escape(clip("".join(draft["commands"][-1:]), 60)),
        )
        for draft in drafts
    ]
    heads = ("NAME", "STATE", "AGE", "SIZE", "PROPOSAL", "FOLDERS", "LAST COMMAND")
    lines = display.table([heads, *rows]) if rows else ["There are no drafts."]
    if claws:
        lines += ["", "Kept for Claws (`sentinel draft discard --claw ID` forgets it):"]
        lines += display.table([(name, show_size(size)) for name, size in claws.items()], "  ")
    return display.print_lines(lines)


def _facts(draft: "Draft") -> dict[str, Any]:
    from sentinel_client.drafts.store import Damaged

    try:
        draft.load()
    except SentinelError as error:
        state = "damaged" if isinstance(error, Damaged) else "unread"
        blank: dict[str, Any] = {"claw_id": None, "folders": [], "commands": [], "proposal": None, "began_at": None}
        return {"name": draft.name, "state": state, **blank}
    record = draft.record
    return {
        "name": draft.name,
        "state": "running" if draft.is_running() else "kept",
        **{key: getattr(record, key) for key in ("claw_id", "folders", "commands", "proposal")},
        "began_at": datetime.fromtimestamp(record.began_ns / 1e9, UTC).isoformat(),
    }


def _began(facts: dict[str, Any]) -> str:
    return facts["began_at"] or ""


@command.command("diff")
@name_argument
@click.argument("paths", metavar="[PATH]...", type=click.Path(readable=False), nargs=-1)
@click.option("--stat", is_flag=True, help="Only name the files, with the lines added and removed.")
@home_option
def diff(name: str, paths: tuple[str, ...], stat: bool) -> None:
    """Show what a draft would change, also while it runs. Into a pipe it prints a patch.

    \b
    Examples:
      sentinel draft diff upgrade
      sentinel draft diff upgrade src --stat
      sentinel draft diff upgrade | git apply --check
    """
    from sentinel_client.commands import patches
    from sentinel_client.drafts import proposing, telling
    from sentinel_client.drafts.progress import names
    from sentinel_client.drafts.store import Draft

    with (draft := Draft(locations(), name)).turn(), proposing.compared(draft, force=True) as landing:
        pairs = landing.pairs([spelling for path in paths for spelling in spellings(absolute(path))])
        findings = proposing.findings_of(draft, landing)
    patches.show(pairs, stat=stat, root=draft.record.folders[0])
    if not pairs:
        telling.say(f"The draft changes no file{' there' if paths else ''}.")
    if conflicts := findings.report.pop("overridden", None):
        telling.say(f"Conflict: you have changed these too, so a proposal leaves them out: {names(conflicts)}")
    telling.tell(findings)


@command.command("propose", epilog=EXIT_CODES_HELP)
@name_argument
@click.option("--despite-conflicts", is_flag=True, help="Also replace or delete what you have changed meanwhile.")
@click.option("--without", type=click.Path(), multiple=True, help="Leave this file or folder out. May be repeated.")
@no_wait_option
@json_option
@home_option
def propose(name: str, despite_conflicts: bool, without: tuple[str, ...], no_wait: bool, as_json: bool) -> None:
    """Propose what a draft changes, also while it runs. The draft is kept until all of it has landed.

    \b
    Examples:
      sentinel draft propose upgrade
      sentinel draft propose upgrade --without .git
    """
    from sentinel_client.drafts import telling
    from sentinel_client.drafts.store import Draft

    with (draft := Draft(locations(), name)).turn():
        telling.take_back_proposal(draft)
        unwanted = [spellings(absolute(path))[1] for path in without]
        findings = telling.hand_in(draft, despite_conflicts=despite_conflicts, without=unwanted)
    telling.see_through(draft, findings, no_wait=no_wait, as_json=as_json)


@command.command("sync")
@name_argument
@home_option
def sync(name: str) -> None:
    """Merge your changes into a draft, also while it runs. Where both have changed the same, it keeps its own.

    \b
    Examples:
      sentinel draft sync upgrade
    """
    from sentinel_client.drafts import outcomes, telling
    from sentinel_client.drafts.store import Draft

    with (draft := Draft(locations(), name)).turn():
        synced = outcomes.sync(draft)
    for line in synced.lines():
        telling.say(line)
    if synced.not_synced and not draft.record.copies:
        raise click.ClickException("nothing was synced. The next command in the draft sees your changes.")
    click.echo(f'Synced the draft "{name}": {count(len(set(synced.changed)), "change")} came in.')


@command.command("allow")
@name_argument
@click.argument("host", metavar="HOST[:PORT]", type=HOST)
@home_option
def allow(name: str, host: str) -> None:
    """Let the command that runs in a draft reach one more host. What it sends there cannot be undone.

    \b
    Examples:
      sentinel draft allow claude-3fa90c example.org
    """
    from sentinel_client.drafts.store import Draft
    from sentinel_client.sandbox import control

    control.allow(Draft.find(locations(), name).folder, host)
    click.echo(f'The draft "{name}" may now reach {host}, until its command ends.')


@command.command("discard")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_drafts)
@click.option("--all", "everything", is_flag=True, help="Every draft that is not running.")
@click.option("--older-than", type=age, metavar="AGE", help="Those that have been idle this long: 12h, 7d.")
@click.option("--claw", "claw_id", metavar="ID", help="Forget this Claw's own files, such as its login.")
@home_option
def discard(names: tuple[str, ...], everything: bool, older_than: timedelta | None, claw_id: str | None) -> None:
    """Throw drafts away, and withdraw their proposals. Your own files and the undo history are not touched.

    \b
    Examples:
      sentinel draft discard upgrade
      sentinel draft discard --older-than 7d
      sentinel draft discard --claw claude
    """
    if not (names or everything) and older_than is None and claw_id is None:
        raise click.UsageError("give the names of drafts, --all, --older-than or --claw")
    from sentinel_client.drafts import proposing
    from sentinel_client.drafts.store import Draft, InUse
    from sentinel_client.sandbox.claw_home import ClawHome

    for draft in [Draft.find(locations(), name) for name in dict.fromkeys(names)]:
        _discard(draft)
    if everything or older_than is not None:
        for draft in proposing.kept(locations()):
            try:
                if older_than is None or _idle_seconds(draft) >= older_than.total_seconds():
                    _discard(draft)
            except InUse as error:
                click.echo(f"Kept: {error.message}.", err=True)
    if claw_id is not None:
        if not (own := ClawHome(locations(), claw_id)).folder.exists():
            raise click.ClickException(f"nothing is kept for the Claw {quoted(claw_id)}")
        own.forget()
        click.echo(f"Forgot what was kept for the Claw {quoted(claw_id)}.")


def _idle_seconds(draft: "Draft") -> float:
    """Return the time since a command, a proposal or a sync last changed the draft's folder."""
    return datetime.now(UTC).timestamp() - draft.folder.stat().st_mtime


def _discard(draft: "Draft") -> None:
    from sentinel_client.drafts import proposing

    with draft.alone():
        proposing.withdraw_all(draft)
        draft.discard()
    click.echo(f'Discarded the draft "{draft.name}".')
