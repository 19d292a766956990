"""The hosts that a command reached and was refused: for the person, the briefing and the audit trail."""

import threading
from collections.abc import Callable
from typing import Literal

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.hosts import Endpoint
from sentinel.protocol.plan import NetworkReport

# A command can make up any number of names. Beyond these limits it is still refused, but without a word.
MOST_HOSTS = 1000
MOST_TOLD = 20

Verdict = Literal["reached", "refused"]


class Journal:
    """Each host is recorded once, when it is first met, so that the trail has it even if `try` is killed."""

    def __init__(self, audit: Callable[[NetworkReport], None], tell: Callable[[str], None]) -> None:
        self._audit, self._tell = audit, tell
        self._lock = threading.RLock()
        self._hosts: dict[Verdict, dict[Endpoint, None]] = {"reached": {}, "refused": {}}
        self._open = False
        self._told: set[str] = set()
        self._unrecorded = NetworkReport()

    def note_open(self) -> None:
        with self._lock:
            self._open = self._unrecorded["open"] = True
            self.flush()

    def has_room_for(self, endpoint: Endpoint) -> bool:
        """Whether reaching it can be recorded. What cannot be recorded must not be reached."""
        return endpoint in self._hosts["reached"] or len(self._hosts["reached"]) < MOST_HOSTS

    def note_reached(self, endpoint: Endpoint) -> None:
        self._note("reached", endpoint)

    def note_refused(self, endpoint: Endpoint, explanation: str) -> None:
        with self._lock:
            if len(self._hosts["refused"]) < MOST_HOSTS:
                self._note("refused", endpoint)
            if endpoint.host in self._told or len(self._told) > MOST_TOLD:
                return
            self._told.add(endpoint.host)
            too_many = len(self._told) > MOST_TOLD
        self._tell("Sentinel refused more hosts. `sentinel audit show` lists them." if too_many else explanation)

    def still_refused(self) -> list[Endpoint]:
        with self._lock:
            return [each for each in self._hosts["refused"] if each not in self._hosts["reached"]]

    def report(self) -> NetworkReport:
        with self._lock:
            report = NetworkReport(open=True) if self._open else NetworkReport()
            for verdict, endpoints in self._hosts.items():
                if endpoints:
                    report[verdict] = list(map(str, endpoints))
            return report

    def flush(self) -> bool:
        """Send what the trail lacks, and return whether it has everything. The daemon may be away for a while."""
        with self._lock:
            if self._unrecorded:
                try:
                    self._audit(self._unrecorded)
                except SentinelError:
                    return False
                self._unrecorded = NetworkReport()
            return True

    def _note(self, verdict: Verdict, endpoint: Endpoint) -> None:
        with self._lock:
            if endpoint not in self._hosts[verdict]:
                self._hosts[verdict][endpoint] = None
                self._unrecorded.setdefault(verdict, []).append(str(endpoint))
            self.flush()
