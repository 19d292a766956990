"""Running many `sentinel` commands quickly, for the random tests."""

import os
import signal
import sys
import tempfile

import sentinel_client.drafts.running  # so that no fork has to import it
import sentinel_client.drafts.telling  # noqa: F401
from sentinel_client.commands import main
from tests.support.instance import BIN, eventually


class Forked:
    def __init__(self, instance):
        self.instance = instance
        self.name = None  # of the draft
        self.shell = None  # the process and the pipes of a command that keeps running

    def start(self, *argv, stdin=None, stdout=None):
        """A fork, which saves the start of Python."""
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin, 0)
            os.dup2(stdout, 1)
            os.dup2(sys.stderr.fileno(), 2)
            os.closerange(3, 4096)
            sys.stdout, sys.stderr = (open(number, "w", buffering=1) for number in (1, 2))  # noqa: SIM115
            os.chdir(self.instance.files)
            os.environ.clear()
            os.environ.update(self.instance.env)
            sys.argv = [str(BIN / "sentinel"), *argv]
            main()
        except SystemExit as end:
            os._exit(end.code or 0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(99)

    def sentinel(self, *argv, code=0):
        print("sentinel", *argv)
        with tempfile.TemporaryFile("w+") as output:
            ended = os.waitstatus_to_exitcode(os.waitpid(self.start(*argv, stdout=output.fileno()), 0)[1])
            assert ended in (code if isinstance(code, tuple) else [code])
            output.seek(0)
            return output.read()

    def open_shell(self):
        (theirs, keys), (screen, output) = os.pipe(), os.pipe()
        pid = self.start("try", "--draft", self.name, "--", "sh", stdin=theirs, stdout=output)
        os.close(theirs), os.close(output)
        self.shell = pid, open(keys, "w"), open(screen)  # noqa: SIM115
        self.in_shell(":")
        eventually((self.instance.places.drafts / self.name / "listed.json").exists)  # else your edits are conflicts

    def in_shell(self, script):
        print("running:", script)
        print(f"{script}; echo end", file=self.shell[1], flush=True)
        return "".join(iter(lambda: self.shell[2].readline() or "end\n", "end\n"))

    def kill_shell(self):
        pid, keys, screen = self.shell
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        keys.close(), screen.close()
        self.shell = None
