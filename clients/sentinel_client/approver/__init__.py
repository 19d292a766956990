"""`sentinel-approve`: where a person reads proposals and answers them.

The approver decides nothing itself. It holds the person's `choice`, has the daemon brief what is left after each change
to it, and passes the typed answer on with that choice. `session` goes from proposal to proposal, `reviewing` runs the
prompt for one, and `browser` is the full screen. `keyboard` sees to it that only what was typed for a question answers
it, and `display` that no text of a Claw's passes for Sentinel's.

Example: `drop 3.1` marks one hunk in the choice. The daemon simulates the plan without it, and the new briefing is
shown. `I confirm` then approves exactly that.
"""

import sys

import click

from sentinel import __version__
from sentinel_client.commands.common import home_option, locations, report_errors


@click.command("sentinel-approve", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sentinel-approve")
@home_option
def main() -> None:
    """Review the changes that Claws propose, and approve or deny them.

    Shows each waiting proposal, oldest first, and new ones as they come. Ctrl-C or Ctrl-D leaves and decides nothing.
    Honours PAGER, VISUAL, EDITOR and NO_COLOR.

    \b
    Examples:
      sentinel-approve
      sentinel-approve --home /srv/starlight

    \b
    Examples at its prompt (`help` lists every word):
      I confirm             approve what the briefing shows
      cancel wrong folder   deny, and tell the Claw why
      browse                read and tick folders, files and hunks on a full screen
      show b                list the operations of group b
      diff *.py             page through the changes to Python files
      skip b 10-19          leave out group b and operations 10 to 19
      skip 3.1              leave out hunk 1 of operation 3
      edit 3                mend its new content in your editor
      note 3 too risky      tell the Claw something about it
    """
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        raise click.ClickException("sentinel-approve needs a terminal, because only a person may answer a proposal")
    from sentinel_client.approver.session import attend  # slow to import, and not needed for --help or completion

    with report_errors():
        attend(locations().approver_socket)
