"""What passes between the agent and a model, in no one server's dialect."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

Role = Literal["planner", "formatter", "memo"]
REFEREE_NUMBER = 0
"""What model requests and observers know the referee by."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be broken."""


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    echo: dict[str, Any] = {}
    """What the server wants back with the reasoning: its field's name, signatures."""


class Usage(Record):
    calls: int = 0
    prompt_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0
    cost: float | None = None
    """US dollars, where prices are known."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: Self) -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            calls=self.calls + other.calls,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            seconds=self.seconds + other.seconds,
            cost=sum(costs) if costs else None,
        )


class Reply(Record):
    message: Message
    finish: Literal["complete", "truncated", "rejected"] = "complete"
    """`rejected`: the server's own parser or filter kept refusing what the model wrote."""
    usage: Usage = Usage(calls=1)
    model: str = ""
