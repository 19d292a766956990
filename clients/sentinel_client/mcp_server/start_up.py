"""A host waits while the server starts, and nearly all of that is the import of the mcp package."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """The package defines hundreds of pydantic models. They all last, and this server uses a few."""
    gc.disable()
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True  # each model inherits it, and builds its validator when first used
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
        gc.freeze()
        gc.enable()
