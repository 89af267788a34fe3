"""Events grouped as people and other tools count them: a reply, and all that came of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from crossfix.core import events
from crossfix.core.messages import Message, Usage


@dataclass
class Turn:
    """In a run that is under way or was cut off, the later parts may be missing."""

    number: int
    """A memo has the number of the turn before it."""
    asked: events.Replied
    formatted: events.Replied | None = None
    action: events.Acted | events.Misformatted | None = None
    result: events.Observed | None = None

    @property
    def phase(self) -> str:
        return self.asked.phase

    @property
    def message(self) -> Message:
        """The reply as it stands in the conversation."""
        return (self.action and self.action.rewritten) or self.asked.reply.message

    @property
    def draft(self) -> str | None:
        """What the model wrote, if that is not what stands in the conversation."""
        written = self.asked.reply.message
        if self.message == written:
            return None
        return "\n".join([written.content, *(call.arguments for call in written.tool_calls)])

    @property
    def command(self) -> str | None:
        return self.action.command if isinstance(self.action, events.Acted) else None

    @property
    def format_error(self) -> str | None:
        return self.action.error if isinstance(self.action, events.Misformatted) else None

    @property
    def is_memo(self) -> bool:
        return self.asked.role == "memo"

    @property
    def time(self) -> float:
        """Of its last event."""
        return (self.result or self.action or self.formatted or self.asked).time

    @property
    def usage(self) -> Usage:
        usage = self.asked.reply.usage
        return usage + self.formatted.reply.usage if self.formatted else usage


Step = (
    Turn
    | events.Opened
    | events.Noted
    | events.Hid
    | events.HandedOver
    | events.Interrupted
    | events.Ended
)


def steps_of(log: Iterable[events.Event]) -> list[Step]:
    steps: list[Step] = []
    turn, number = None, 0
    for event in log:
        match event:
            case events.Replied(role="formatter") if turn:
                turn.formatted = event
            case events.Replied():
                number += event.role == "planner"
                steps.append(turn := Turn(number, event))
            case events.Acted() | events.Misformatted():
                if turn:
                    turn.action = event
            case events.Observed():
                if turn:
                    turn.result = event
            case _:
                steps.append(event)
    return steps


def turns_of(log: Iterable[events.Event]) -> list[Turn]:
    """Without the calls that only wrote a memo."""
    return [step for step in steps_of(log) if isinstance(step, Turn) and not step.is_memo]


def usage_of(steps: Iterable[Step]) -> Usage:
    return sum((step.usage for step in steps if isinstance(step, Turn)), Usage())


def model_of(steps: Iterable[Step]) -> str | None:
    """As the server named it in the first reply."""
    return next((step.asked.reply.model or None for step in steps if isinstance(step, Turn)), None)
