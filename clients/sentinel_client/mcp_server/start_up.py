"""Speeds up the import of the mcp package, which is most of the time that a host waits for the server to start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """The package defines hundreds of pydantic models. None becomes garbage, and this server uses only a few."""
    gc.disable()
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True  # each model inherits it, and builds its validator when first used
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
        gc.freeze()
        gc.enable()
