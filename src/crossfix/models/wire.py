"""What the two APIs have in common: a reply that arrives as a stream of JSON events."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from crossfix.core.messages import Message, ToolCall
from crossfix.models.base import Request
from crossfix.models.http import Failure, from_event

Json = dict[str, Any]
CALL_TAG = "<tool_call>"
_LOOP_CHARS, _LONGEST_PERIOD = 3000, 750


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


def _joined(parts: list[str]) -> str:
    """JSON can split a surrogate pair between events, or carry half of one."""
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@dataclass
class Answer:
    """A reply, as far as it has arrived."""

    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[object, PartialCall] = field(default_factory=dict)
    echo: Json = field(default_factory=dict)
    finish: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    tokens: list[str] = field(default_factory=list)
    """As the model wrote them, before the server's parser; only if they were asked for."""

    def _texts(self) -> list[list[str]]:
        return [self.content, self.reasoning, *(call.arguments for call in self.calls.values())]

    @property
    def pieces(self) -> int:
        """Grows while the model writes, and not with what only keeps a connection alive."""
        return sum(map(len, self._texts())) + len(self.tokens)

    @property
    def only_thinks(self) -> bool:
        return bool(self.reasoning) and not (self.calls or "".join(self.content).strip())

    def loops(self) -> bool:
        """Whether it ends in one passage, over and over."""
        tails = ("".join(parts[-_LOOP_CHARS:])[-_LOOP_CHARS:] for parts in self._texts())
        return any(
            len(tail) == _LOOP_CHARS and tail[:-_LONGEST_PERIOD] in tail[1:] for tail in tails
        )

    def _erased_calls(self) -> str:
        written = _joined(self.tokens)
        if self.calls or CALL_TAG not in written or CALL_TAG in "".join(self.content):
            return ""
        calls, closer, _ = written[written.index(CALL_TAG) :].rpartition("</tool_call>")
        return f"\n{calls}{closer}"

    def message(self, turn: int) -> Message:
        calls = tuple(
            ToolCall(id=call.id or f"c{turn:08}", name=call.name, arguments=_joined(call.arguments))
            for call in self.calls.values()
        )
        return Message(
            role="assistant",
            content=_joined(self.content) + self._erased_calls(),
            reasoning=_joined(self.reasoning),
            tool_calls=calls,
            echo=self.echo,
        )


class Dialect(Protocol):
    """One API: how a request is written, and how its events add up to an `Answer`."""

    path: str
    no_thinking: Json
    """The fields that make the model answer at once. Empty if there are none."""

    def body(self, request: Request, max_tokens: int, seed: int) -> Json: ...

    def read(self, event: Json, answer: Answer) -> None: ...

    def adapt(self, failure: Failure, body: Json) -> bool:
        """Gives up something optional that the server refused. False if there is nothing to."""


def _event(data: bytes | bytearray) -> Json:
    event = json.loads(data.decode(errors="replace"), strict=False)
    if event.get("error") or event.get("object") == "error":
        raise from_event(event)
    return dict(event)


async def events(chunks: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """Server-sent events; or the whole body as one, from a server that does not stream."""
    pending, other, streamed = bytearray(), bytearray(), False
    async for chunk in chunks:
        pending += chunk
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                streamed = True
                if (data := line[5:].strip()) and data != b"[DONE]":
                    yield _event(data)
            elif not streamed and not line.startswith((b":", b"event:")):
                other += line
    rest = (pending if streamed else other + pending).removeprefix(b"data:").strip()
    if rest and (not streamed or rest.startswith(b"{")):
        yield _event(rest)
