"""What the agent needs of an action format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from crossfix.core.messages import Message, Reply


@dataclass(frozen=True)
class Action:
    """The one bash command that a reply asks for."""

    command: str
    rationale: str = ""
    rewritten: Message | None = None
    """Stands in the conversation for a reply that a server would refuse to take back."""


@dataclass(frozen=True)
class FormatError:
    """Why a reply runs nothing. It is returned, not raised."""

    advice: str
    """Tells the model what to change."""
    draft: str = ""
    """What the formatter may mend. Empty if nothing may run: several actions, a reply cut short."""
    rewritten: Message | None = None
    """Set whenever the reply has tool calls, which must not stay in the conversation unanswered."""


class ActionFormat(Protocol):
    """A way for a model to write its command. Plug-ins implement this.

    One object serves every candidate, so it keeps no state.
    """

    name: str
    instructions: str
    """For the system prompt: how to write the one action, with an example."""
    tools: tuple[dict[str, Any], ...]
    """Sent with each request, in OpenAI's form. Empty for a format that is plain text."""
    constraint: Mapping[str, str]
    """The formatter's reply by notation (`regex`, `gbnf`): an action, or NONE. May be empty."""

    def parse(self, reply: Reply) -> Action | FormatError:
        """Never raises, and gives no command that the reply does not ask for."""

    def render(self, rationale: str, command: str) -> Message:
        """The reply that a model which knows this format would have written."""
