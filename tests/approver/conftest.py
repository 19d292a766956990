from contextlib import ExitStack

import pytest

from tests.support.instance import AS_A_USER
from tests.support.terminal import Terminal

QUESTION = 'Type "I confirm" to proceed, or "cancel" to abort.'
SECOND_QUESTION = 'Type "delete permanently" to proceed, or "cancel" to abort.'
QUEUE = "Pick one by its number or id."


class Approver(Terminal):
    def asks(self, question=QUESTION):
        """Wait until this question, asked since the last answer, is the last thing above the input row."""

        def is_asked():
            *above, input_row = self.recent.split("\n")
            return above and question in above[-1] and ">" in input_row and input_row == self.cursor_row

        self.until(is_asked, repr(question))

    def answer(self, line, question=QUESTION):
        self.asks(question)
        self.enter(line)


@pytest.fixture
def attach(sentinel):
    with ExitStack() as terminals:

        def attach(*arguments, columns=80, rows=24, **env):
            argv, env = [*AS_A_USER, "sentinel-approve", *arguments], {**sentinel.env, "PAGER": "cat", **env}
            return terminals.enter_context(Approver(argv, env=env, cwd=sentinel.files, columns=columns, rows=rows))

        yield attach


@pytest.fixture
def editor(scratch):
    (path := scratch / "editor").write_text('#!/bin/sh\nsed -i s/teh/the/ "$1"\n')
    path.chmod(0o755)
    return str(path)


def text(**changed):
    return "".join(changed.get(f"n{n}", f"line {n}") + "\n" for n in range(60))
