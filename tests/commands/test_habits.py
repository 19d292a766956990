"""What every command does alike."""

import json

import click
import pytest

from sentinel import __version__
from sentinel_client.commands import main
from tests.support.instance import target


def every_command(command=main, name="sentinel"):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from every_command(command.get_command(context, each), f"{name} {each}")


def test_every_command_takes_home_and_gives_an_example():
    for name, command in every_command():
        text = command.get_help(click.Context(command, info_name=name))
        assert "--home" in text and name in text.partition("Example")[2], name


def test_version(idle):
    assert idle.run("sentinel", "--version").stdout.split()[-1] == __version__


def test_home_outranks_the_environment_before_or_after_the_subcommand(sentinel):
    env, home = {**sentinel.env, "STARLIGHT_HOME": str(sentinel.home / "other")}, str(sentinel.places.home)
    assert sentinel.run("sentinel", "status", env=env).returncode == 1
    assert sentinel.run("sentinel", "--home", home, "status", env=env).returncode == 0
    assert sentinel.run("sentinel", "status", "--home", home, env=env).returncode == 0


@pytest.mark.parametrize("arguments", ["status", "log", "show a", "undo a", "restore a", "purge a", "propose -"])
def test_without_a_daemon_it_says_how_to_start_one(idle, arguments):
    ended = idle.run("sentinel", *arguments.split(), input=json.dumps(idle.plan()))
    assert (ended.returncode, ended.stdout, len(ended.stderr.splitlines())) == (1, "", 1)
    assert "sentinel serve" in ended.stderr


def test_bash_completes_both_programs(idle):
    script = """
        eval "$(sentinel completion bash)"
        try() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            $(complete -p $1 | grep -o '_[a-z_]*') $1
            echo $COMPREPLY
        }
        try sentinel rest
        try sentinel log --state comm
        try sentinel-approve --ho
    """
    assert idle.run("bash", "-c", script).stdout.split() == ["restore", "committed", "--home"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script_for_both_programs(idle, shell):
    script = idle.run("sentinel", "completion", shell).stdout
    assert f"_SENTINEL_COMPLETE={shell}_complete" in script and f"_SENTINEL_APPROVE_COMPLETE={shell}_complete" in script


def test_completion_offers_ids_drafts_programs_and_files(sentinel):
    def offers(line):
        words = {"_SENTINEL_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return sentinel.run("sentinel", env={**sentinel.env, **words}).stdout.split()

    short = sentinel.submit(target("mkdir", "d"))["id"][:8]
    (sentinel.places.drafts / "upgrade").mkdir(parents=True)
    for command in ("show", "diff", "undo", "withdraw", "purge"):
        assert offers(f"sentinel {command} {short[0]}") == [f"plain,{short}"], command
    assert offers("sentinel draft diff up") == offers("sentinel try --draft up") == ["plain,upgrade"]
    assert offers("sentinel try -- sentinel-app") == ["plain,sentinel-approve"]
    assert offers("sentinel try -- cat no") == ["file,no"]
