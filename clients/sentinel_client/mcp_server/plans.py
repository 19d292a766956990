"""Turns a model's arguments into a plan. The daemon checks the plan, and this adds the stricter rules for models."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from sentinel.protocol.actions import normal_action
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted
from sentinel.protocol.text import escape, show_path
from sentinel_client.mcp_server import files
from sentinel_client.mcp_server.arguments import Preview
from sentinel_client.mcp_server.leniency import CONTENT_FIELDS, without_blanks
from sentinel_client.sdk import uploads

_LARGEST_PLAN_FILE = 256 << 20
_NO_REPORTS = "operations that the Claw performs cannot be proposed over MCP; use an action that Sentinel performs"
_NEEDS_HASH = "; to replace a whole file give its expect_sha256, from hash_files, or else use edit"


class Submission:
    def __init__(self, claw_id: str, fields: dict[str, Any]) -> None:
        if fields.get("claw_id", claw_id) != claw_id:
            raise NotPermitted(f'claw_id: this server proposes only as "{escape(claw_id)}"; leave the field out')
        if not isinstance(fields.get("targets"), list):
            raise InvalidParams("targets: give a list of operations, or a plan_file that has one")
        targets = [without_blanks(each) if isinstance(each, dict) else each for each in fields["targets"]]
        self.plan = {"operation_type": "change", **fields, "claw_id": claw_id, "targets": targets}

        self._unhashed: set[int] = set()
        refused = {}
        for index, target in enumerate(targets):
            if not isinstance(target, dict):
                continue
            action = normal_action(str(target.get("action")))
            executor = target.get("executor", "claw" if action == "import" else fields.get("executor"))
            if str(executor).lower() == "claw":
                refused[index] = _NO_REPORTS
            elif action == "move" and "destination" not in target:
                refused[index] = "destination: move needs this field"  # the daemon would suggest "executor"
            elif action == "write" and "expect_sha256" not in target and target.keys() & CONTENT_FIELDS:
                # Only the daemon can tell whether the name is free at this point of the plan.
                target["action"] = "create"
                self._unhashed.add(index)
        if refused:
            raise InvalidParams.about(refused)

    @classmethod
    async def of(cls, claw_id: str, cwd: str | None, arguments: Preview) -> "Submission":
        fields, plan_file = arguments.model_extra or {}, arguments.plan_file
        if plan_file is None:
            return cls(claw_id, {"cwd": cwd} | fields)
        if fields.pop("targets", []) != []:
            raise InvalidParams("give either targets or plan_file, not both")
        try:
            stored = json.loads(await files.read(plan_file, cwd, _LARGEST_PLAN_FILE))
        except (ValueError, RecursionError) as error:
            raise InvalidParams(f"{show_path(plan_file)} is not JSON: {escape(str(error))}") from None
        if not isinstance(stored, dict):
            raise InvalidParams(f'{show_path(plan_file)} must hold an object with "targets"')
        return cls(claw_id, {"cwd": cwd} | Preview.repaired(stored) | fields)

    async def file_digests(self) -> list[str]:
        """Hash each `content_file`. The same call with other content in those files is a new request."""
        _, named = await anyio.to_thread.run_sync(uploads.prepare, {"plan": self.plan})
        return [await files.sha256(each.path, None) for each in named]

    @contextmanager
    def explaining_conflicts(self) -> Iterator[None]:
        try:
            yield
        except Conflict as conflict:
            for problem in conflict.problems:
                if problem["index"] in self._unhashed and problem["message"].endswith("already exists"):
                    problem["message"] += _NEEDS_HASH
            raise
