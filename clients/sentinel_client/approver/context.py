"""What every conversation has to hand."""

from dataclasses import dataclass

from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import Header
from sentinel_client.approver.display import Display, Paragraph
from sentinel_client.approver.keyboard import Keyboard
from sentinel_client.approver.link import Link


@dataclass(frozen=True)
class Context:
    link: Link
    display: Display
    keyboard: Keyboard

    async def ask(self, about: Header, *question: Paragraph) -> str:
        """Raises WrongState, as the daemon would, once the proposal has left the state that is asked about."""

        def moved_on() -> bool:
            return self.link.state(about["id"]) != about["state"]

        line = None if moved_on() else await self.keyboard.ask(*question, unless=lambda: self.link.until(moved_on))
        if line is None:
            raise WrongState(f"proposal {about['id']} is no longer {about['state']}")
        return line
