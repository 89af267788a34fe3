"""A candidate's events, cut into the conversations that it can be trained on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from crossfix.core import events
from crossfix.core.conversation import Conversation
from crossfix.core.messages import Message

OPENING = 2
"""The system prompt and the task come first, then a reply and its result for each turn."""


@dataclass(frozen=True)
class Stretch:
    """A conversation over which every request only added to the one before."""

    messages: list[Message]
    phases: dict[int, str]
    """By position: the replies that were written in this stretch and held an action."""
    tools: tuple[dict[str, Any], ...]


def stretches(log: Iterable[events.Event], *, keep_format_errors: bool) -> Iterator[Stretch]:
    conversation = Conversation()
    acted: dict[int, str] = {}
    misformatted: set[int] = set()
    for event in log:
        if isinstance(event, events.Opened | events.Hid) and acted:
            yield _cut(conversation, acted, misformatted)
            acted = {}
        conversation.add(event)
        if isinstance(event, events.Acted):
            acted[conversation.turns_ever] = event.phase
        elif isinstance(event, events.Misformatted) and not keep_format_errors:
            misformatted.add(conversation.turns_ever)
    if acted:
        yield _cut(conversation, acted, misformatted)


def _cut(conversation: Conversation, acted: dict[int, str], misformatted: set[int]) -> Stretch:
    assert conversation.opening
    sent = conversation.messages
    messages, phases = sent[:OPENING], {}
    for index, turn in enumerate(conversation.turns):
        if turn.number in acted:
            phases[len(messages)] = acted[turn.number]
        # A note may be the next phase's brief, without which later replies make no sense.
        if turn.number not in misformatted or turn.notes:
            messages += sent[OPENING + 2 * index : OPENING + 2 * index + 2]
    return Stretch(messages[: max(phases) + 1], phases, conversation.opening.tools)
