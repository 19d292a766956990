"""The clock that dates files, and a measure of work that the load of the machine does not change."""

import gc
import time
from contextlib import contextmanager

_CLOCK_REALTIME_COARSE = 5


def file_time_ns():
    """No file that is changed from now on gets an earlier time. It lags behind the time of day."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def next_tick():
    """Wait until a file that is changed gets a later time than all that has happened so far."""
    now = time.time_ns()
    while file_time_ns() <= now:
        time.sleep(0.001)


@contextmanager
def stopwatch():
    """Gives a function for this thread's processor seconds so far. Collecting earlier tests' objects is left out."""
    gc.freeze()
    began = time.thread_time()
    try:
        yield lambda: time.thread_time() - began
    finally:
        gc.unfreeze()
