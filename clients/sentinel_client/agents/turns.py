"""What happens at the start and at the end of an agent's turn, and when the person presses the key."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import count, short_id
from sentinel_client.agents import context
from sentinel_client.agents.channel import Answer
from sentinel_client.agents.outcomes import Outcomes
from sentinel_client.drafts import live, proposing, telling
from sentinel_client.drafts.outcomes import state_of
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox.keys import Key

# The pause between two looks at a draft whose host has not yet run a hook. It doubles from the first to the second.
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 300


class Turns:
    """`title` names the host. `start` and `end` run on the channel's thread, and the rest on the main one."""

    def __init__(self, draft: Draft, title: str, key: Key | None, outcomes: Outcomes) -> None:
        self._draft, self._places, self._name = draft, draft.places, draft.name
        self._title, self._outcomes = title, outcomes
        self._how_to_review = f"Press {key}, or use `sentinel-approve`." if key else "Use `sentinel-approve`."
        self._heard: set[str] = set()
        self._stop_watching = threading.Event()
        self._has_gathered = False  # a turn has ended while a proposal waited
        self._last_said: dict[str, list[str]] = {}

    def start(self) -> Answer:
        """Sync, and tell the model what has happened since its last turn."""
        self._hear("start")
        try:
            own = live.proposals(self._places, self._name)
            # Before the sync, so that the draft has taken in every outcome that the model hears of.
            answered = self._outcomes.untold(own)
            waits = live.waiting(self._places, self._name) is not None
            synced = live.sync(self._places, self._name, since_last_asked=True)
        except SentinelError as error:
            return self._failure("Your changes were not synced", error)
        return Answer(
            _message(self._new("start", synced.lines())),
            context.for_model(answered, own, synced.changed, synced.conflicts, waits=waits),
            lambda: self._outcomes.note_told(own, [each["id"] for each in answered]),
        )

    def end(self) -> Answer:
        """Propose what is new, and wait for no answer."""
        self._hear("end")
        try:
            findings = live.propose(self._places, self._name)
        except SentinelError as error:
            return self._failure("Nothing was proposed", error)
        self._has_gathered = findings is None
        if findings is None:
            return Answer(_message([f"A proposal still waits, and later work follows it. {self._how_to_review}"]))
        lines = self._new("end", telling.lines_about(findings))
        if proposal := findings.proposal:
            what = f"Proposal {short_id(proposal['id'])} has {count(proposal['operation_count'], 'change')}"
            lines.insert(0, f"{what} to review. {self._how_to_review}")
        return Answer(_message(lines))

    def review(self) -> None:
        """For the key. Once the proposal that waited has landed, go on to the turns that gathered behind it."""
        telling.review(self._draft)
        with suppress(SentinelError):  # the next turn's end proposes it, or says why not
            last = live.proposals(self._places, self._name)[-1:]
            if self._has_gathered and last and state_of(self._draft, last[0]) == "committed":
                self._has_gathered = False
                if (findings := live.propose(self._places, self._name)) and findings.proposal:
                    telling.review(self._draft)

    @contextmanager
    def watching(self) -> Iterator[Callable[[Callable[[str], None]], None]]:
        """Tell the person if the host ignores the hooks. Gives the function to call once the host runs."""
        watchers: list[threading.Thread] = []

        def begin(say: Callable[[str], None]) -> None:
            watchers.append(threading.Thread(target=self._watch, args=(say,), daemon=True))
            watchers[0].start()

        try:
            yield begin
        finally:
            self._stop_watching.set()
            for watcher in watchers:
                watcher.join()

    def tell_of_missing_hooks(self) -> None:
        """Once the host has ended."""
        if missing := [word for word in ("start", "end") if word not in self._heard]:
            telling.say(
                f"{self._title} never ran Sentinel's hook for the {' or the '.join(missing)} of a turn. "
                "If it finished a turn, its options or settings have turned hooks off."
            )

    def _watch(self, say: Callable[[str], None]) -> None:
        """A host that has changed a file has begun a turn, and so it should have run a hook."""
        pause = _FIRST_PAUSE
        # A kept draft has changes from the start, so there the first look only counts them.
        known = None if len(self._draft.record.commands) > 1 else 0
        while not self._stop_watching.wait(pause):
            pause = min(2 * pause, _LONGEST_PAUSE)
            with suppress(SentinelError, OSError), (draft := Draft(self._places, self._name)).turn():
                changes = proposing.take_stock(draft).changes
                if known is None:
                    known = changes
                if changes > known and not self._heard:
                    say(
                        f"{self._title} is not running Sentinel's hooks, so its turns are not synced or proposed. "
                        f"Use `sentinel draft sync {self._name}` and `sentinel draft propose {self._name}`."
                    )
                    return

    def _hear(self, word: str) -> None:
        self._heard.add(word)
        self._stop_watching.set()

    def _new(self, word: str, lines: Iterable[str]) -> list[str]:
        """A conflict lasts for many turns, and is said only in the first."""
        before, self._last_said[word] = self._last_said.get(word, []), list(lines)
        return [line for line in self._last_said[word] if line not in before]

    def _failure(self, what: str, error: SentinelError) -> Answer:
        kept = f'The draft "{self._name}" keeps all the work, and the next turn tries again.'
        return Answer(_message([f"{what}: {error.message}", kept]))


def _message(lines: list[str]) -> str:
    return "Sentinel: " + "\n".join(lines) if lines else ""
