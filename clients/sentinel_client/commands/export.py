from pathlib import Path

import click

from sentinel.protocol.text import count, quoted, show_path, show_size
from sentinel_client.commands.common import home_option, locations


@click.command("export", epilog="Exits 1 if anything could not be copied, and names it.")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@home_option
def command(folder: Path) -> None:
    """Copy all kept files into a new folder, under their own paths and names. No daemon is needed.

    There is one folder for each plan, named by its time and id.

    \b
    Example:
      sentinel export ~/from-sentinel
    """
    from sentinel.store.exporting import export

    done = export(locations(), folder.expanduser())
    click.echo(f"Copied {count(done.items, 'file')} ({show_size(done.size)}) to {show_path(str(folder))}.")
    if done.areas:
        click.echo(f"Outside the instance, Sentinel keeps files in: {', '.join(map(show_path, done.areas))}")
    if drafts := sorted(draft.name for draft in locations().drafts.glob("[!.]*")):
        click.echo(
            f"Drafts are not copied, and may hold work that has not landed: {', '.join(map(quoted, drafts))}", err=True
        )
    if done.failures:
        raise click.ClickException(
            "\n  ".join([f"{count(len(done.failures), 'item')} could not be copied:", *done.failures])
        )
