"""What the agent needs of an action format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from crossfix.core.messages import Message, Reply


@dataclass(frozen=True)
class Action:
    command: str
    rationale: str = ""
    rewritten: Message | None = None
    """Stands in the conversation for a reply that a server would refuse to take back."""


@dataclass(frozen=True)
class FormatError:
    advice: str
    """Tells the model what to change."""
    draft: str = ""
    """What the formatter may mend. Empty if nothing may run: several actions, a reply cut short."""
    rewritten: Message | None = None
    """Set whenever the reply has tool calls, which must not stay in the conversation unanswered."""


class ActionFormat(Protocol):
    name: str
    instructions: str
    """For the system prompt: how to write the one action, with an example."""
    tools: tuple[dict[str, Any], ...]
    constraint: Mapping[str, str]

    def parse(self, reply: Reply) -> Action | FormatError: ...

    def render(self, rationale: str, command: str) -> Message:
        """The reply that a model which knows this format would have written."""
