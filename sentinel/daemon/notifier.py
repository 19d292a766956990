"""Telling the desktop that something needs a person, when no approver is attached."""

import html
import math
import os
import subprocess

import anyio
import structlog

from sentinel.policy.settings import Settings
from sentinel.proposals.instance import Instance
from sentinel.protocol.messages import Header
from sentinel.protocol.text import clip, count, quoted, short_id
from sentinel.review import quoting

log = structlog.get_logger()

_COMMAND_SECONDS = 30
_GATHERING_SECONDS = 0.25  # for a burst to arrive, and for what needs no person to be decided


class Notifier:
    """The first arrival is announced at once. Those that follow within the interval share one later notification."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._unannounced: dict[str, Header] = {}
        self._arrived = anyio.Event()

    def note(self, header: Header) -> None:
        if header["state"] in ("pending", "rollback_failed"):
            self._unannounced[header["id"]] = header
            self._arrived.set()
        else:
            self._unannounced.pop(header["id"], None)

    def forget(self) -> None:
        self._unannounced.clear()

    async def run(self) -> None:
        notified_at = -math.inf
        while True:
            await self._arrived.wait()
            await anyio.sleep(_GATHERING_SECONDS)
            await anyio.sleep_until(notified_at + (await self._settings()).notify.interval_seconds)
            settings = await self._settings()
            headers, self._unannounced, self._arrived = list(self._unannounced.values()), {}, anyio.Event()
            if headers and settings.notify.enabled:
                await self._notify(headers, settings)
                notified_at = anyio.current_time()

    async def _settings(self) -> Settings:
        return (await anyio.to_thread.run_sync(self._instance.settings.read))[0]

    async def _notify(self, headers: list[Header], settings: Settings) -> None:
        header = max(reversed(headers), key=lambda each: each["state"] == "rollback_failed")
        rules, command = settings.rules_for(header["claw_id"]), settings.notify.command
        if "by_person" in header:
            name = "you"
        elif "command" in header:  # its arguments may be secret, and a notification may leave this machine
            name = quoted(clip(header["claw_id"], 60))
        else:
            name = quoting.claw_name(header["claw_id"], rules.name if rules else None)
        if header["state"] == "pending":
            title = f"Sentinel: {count(max(self._instance.store.database.pending, 1), 'proposal')} waiting"
            where = f", {quoting.path(header['path'])}" if "path" in header else ""
            what = f"{count(header['operation_count'], 'change')}{where}"
            body = f"{short_id(header['id'])} from {name}: {what}. Run sentinel-approve."
        else:
            title = "Sentinel: a rollback failed"
            body = f"{short_id(header['id'])} from {name} needs you. Run sentinel-approve."
        # Notification servers read the body as markup, and notify-send reads backslashes in it.
        markup = html.escape(body, quote=False).replace("\\", "\\\\")
        argv = [*command, title, body] if command else ["notify-send", "--app-name=Sentinel", "--", title, markup]
        argv[0] = os.path.expanduser(argv[0])
        try:
            with anyio.fail_after(_COMMAND_SECONDS):
                await anyio.run_process(
                    argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            log.info(
                "could not notify", command=argv[0], cause=getattr(error, "strerror", None) or type(error).__name__
            )
