import subprocess

import pytest


@pytest.fixture
def launch(idle):
    """Start `sentinel` in the background, and end it after the test."""
    started = []

    def start(*arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        pipes["start_new_session"] = True  # or it would ask on the terminal of whoever runs the tests
        started.append(subprocess.Popen(["sentinel", *arguments], env=idle.env, cwd=idle.files, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
