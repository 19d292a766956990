"""Reading the files that a model names."""

import hashlib
import os
import stat
from collections.abc import AsyncIterator

import aiofiles

from sentinel.protocol.errors import InvalidParams, OverLimit
from sentinel.protocol.text import show_path, show_size


def absolute(path: str, cwd: str | None) -> str:
    return os.path.join(cwd or "", os.path.expanduser(path))


async def sha256(path: str, cwd: str | None) -> str:
    digest = hashlib.sha256()
    async for chunk in _chunks(path, cwd):
        digest.update(chunk)
    return digest.hexdigest()


async def read(path: str, cwd: str | None, most_bytes: int) -> bytearray:
    content = bytearray()
    async for chunk in _chunks(path, cwd):
        content += chunk
        if len(content) > most_bytes:
            raise OverLimit(f"{show_path(path)} is larger than {show_size(most_bytes)}")
    return content


async def _chunks(path: str, cwd: str | None) -> AsyncIterator[bytes]:
    try:
        # O_PATH opens no device and waits for no FIFO, and what was checked is what is then read.
        handle = os.open(absolute(path, cwd), os.O_PATH)
        try:
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise InvalidParams(f"{show_path(path)} is not a regular file")
            async with aiofiles.open(f"/proc/self/fd/{handle}", "rb") as file:
                while chunk := await file.read(1 << 20):
                    yield chunk
        finally:
            os.close(handle)
    except (OSError, ValueError) as error:
        raise InvalidParams(f"{show_path(path)}: {getattr(error, 'strerror', error)}") from None
