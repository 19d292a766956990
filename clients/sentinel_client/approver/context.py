"""The link to the daemon, the display and the keyboard, which every part of the approver uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import Header
from sentinel_client.approver.display import Display, Paragraph
from sentinel_client.approver.keyboard import LEAVING, Keyboard
from sentinel_client.approver.link import Link


@dataclass(frozen=True)
class Context:
    link: Link
    display: Display
    keyboard: Keyboard

    async def ask(self, about: Header, *question: Paragraph, leaving: Sequence[str] = LEAVING) -> str:
        """Raises WrongState, as the daemon would, once the proposal has left the state that is asked about."""
        self.link.want_whole_queue()
        line = None
        if self.link.state(about["id"]) == about["state"]:
            line = await self.keyboard.ask(*question, unless=lambda: self.moved_on(about), leaving=leaving)
        if line is None:
            raise WrongState(f"proposal {about['id']} is no longer {about['state']}")
        return line

    async def moved_on(self, about: Header) -> None:
        await self.link.until(lambda: self.link.state(about["id"]) != about["state"])
