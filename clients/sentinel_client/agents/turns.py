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
from sentinel_client.drafts.outcomes import OPEN
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox.keys import Key

# The pause between two looks at a draft whose host has not yet run a hook. It doubles from the first to the second.
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 300
_SECONDS_BETWEEN_LOOKS = 1  # for an answer in `sentinel-approve`


class Turns:
    """`title` names the host. `start` and `end` run on the channel's thread, and `review` on the main one."""

    def __init__(self, draft: Draft, title: str, key: Key | None, outcomes: Outcomes) -> None:
        self._draft, self._places, self._name = draft, draft.places, draft.name
        self._title, self._outcomes = title, outcomes
        self._how_to_review = f"Press {key}, or use `sentinel-approve`." if key else "Use `sentinel-approve`."
        self._heard: set[str] = set()
        self._stop_watching, self._has_ended = threading.Event(), threading.Event()
        self._is_in_turn = False
        self._has_gathered = False  # a turn has ended while a proposal waited
        self._followed: list[str] = []  # the proposal whose outcome `_offer_rest` has seen last
        self._offering = threading.Lock()  # held for `_offer_rest`. A hook must not wait for it.
        self._last_said: dict[str, list[str]] = {}

    def start(self) -> Answer:
        """Sync, and tell the model what has happened since its last turn."""
        self._hear("start")
        self._is_in_turn = True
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
        self._has_gathered, self._is_in_turn = findings is None, False
        if findings is None:
            return Answer(_message([f"A proposal still waits, and later work follows it. {self._how_to_review}"]))
        lines = self._new("end", telling.lines_about(findings))
        if proposal := findings.proposal:
            what = f"Proposal {short_id(proposal['id'])} has {count(proposal['operation_count'], 'change')}"
            lines.insert(0, f"{what} to review. {self._how_to_review}")
        return Answer(_message(lines))

    def review(self) -> None:
        """For the key."""
        with self._offering:
            telling.review(self._draft)
            while self._offer_rest():
                telling.review(self._draft)

    @contextmanager
    def watching(self) -> Iterator[Callable[[Callable[[str], None]], None]]:
        """Watch for ignored hooks, and for answers between turns. Gives the function to call once the host runs."""
        watchers: list[threading.Thread] = []

        def begin(say: Callable[[str], None]) -> None:
            for watch in (lambda: self._watch_hooks(say), self._watch_answers):
                watchers.append(threading.Thread(target=watch, daemon=True))
                watchers[-1].start()

        try:
            yield begin
        finally:
            self._stop_watching.set()
            self._has_ended.set()
            for watcher in watchers:
                watcher.join()

    def tell_of_missing_hooks(self) -> None:
        """Once the host has ended."""
        if missing := [word for word in ("start", "end") if word not in self._heard]:
            telling.say(
                f"{self._title} never ran Sentinel's hook for the {' or the '.join(missing)} of a turn. "
                "If it finished a turn, its options or settings have turned hooks off."
            )

    def _offer_rest(self) -> bool:
        """Propose anew if the last proposal went stale, or has landed with turns behind it. Returns whether it did."""
        with suppress(SentinelError, OSError):  # the next turn's end proposes it, or says why not
            last = live.proposals(self._places, self._name)[-1:]
            if last == self._followed or (state := self._draft.state_of(last[0])) in OPEN:
                return False
            self._followed = last
            if state == "stale" or (state == "committed" and self._has_gathered):
                self._has_gathered = False
                findings = live.propose(self._places, self._name)
                return bool(findings and findings.proposal)
        return False

    def _watch_answers(self) -> None:
        """A turn that is under way is left to end, so that no half of it is proposed."""
        while not self._has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            with self._offering:
                if not self._is_in_turn:
                    self._offer_rest()

    def _watch_hooks(self, say: Callable[[str], None]) -> None:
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
