"""What every command shares: the instance it speaks to, and how it fails."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import count, escape, in_local_time, show_path

INTERRUPTED = 130  # what a shell reports for Ctrl-C
_NEARLY_FULL = 16 << 20


def _remember_home(context: click.Context, _: click.Parameter, home: str | None) -> None:
    if home:
        context.meta["home"] = home


home_option = click.option(
    "--home",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    expose_value=False,
    callback=_remember_home,
    help="The instance to use. [default: $STARLIGHT_HOME, or ~/.starlight]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def locations() -> Locations:
    """The instance that `--home` names, before or after the subcommand."""
    return Locations(click.get_current_context().meta.get("home"))


@contextmanager
def report_errors() -> Iterator[None]:
    try:
        yield
    except SentinelError as error:
        raise click.ClickException(explain(error)) from None
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        about = f"{show_path(str(error.filename))}: " if error.filename else ""
        raise click.ClickException(f"{about}{error.strerror or escape(str(error))}{_remedy(error)}") from None
    except KeyboardInterrupt:
        raise click.exceptions.Exit(INTERRUPTED) from None


def _remedy(error: OSError) -> str:
    """A failed write does not say on which disk it was, so look whether the instance's is the full one."""
    if error.errno != errno.ENOSPC:
        return ""
    home = locations().home
    with suppress(OSError):
        if shutil.disk_usage(home).free < _NEARLY_FULL:
            return (
                f". The disk of {show_path(str(home))} is full. `sentinel status` shows what Sentinel keeps there, "
                "and `sentinel purge` can make room."
            )
    return ""


def explain(error: SentinelError, noun: str = "target") -> str:
    """The error's message or, if it has several problems, a list of them all. `noun` is what their numbers count."""
    if len(error.problems) < 2:
        return in_local_time(error.message.replace("target", noun, 1 if error.message.startswith("target ") else 0))
    listed = (f"  {noun} {problem['index']}: {in_local_time(escape(problem['message']))}" for problem in error.problems)
    return "\n".join([f"{count(len(error.problems), 'problem')}:", *listed])
