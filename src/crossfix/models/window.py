"""The context window: fitting replies into it, and noticing when a server cuts a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from crossfix.core.messages import Message
from crossfix.models.base import Request

_LIMIT = re.compile(
    r"(?:context length (?:is|of(?: only)?)|context size \(|allowed length \(|context length \("
    r"|model length of|takes at most|configured limit of"
    r"|n_ctx\W{1,3}|(?:tokens|\+ \d{1,9}) >) ?(\d{3,9})"
)
_PROMPT = re.compile(
    r"(?<!\d)(\d{1,9}) (?:input tokens|in the messages|tokens from the input"
    r"|of text input|in your prompt|\+ \d)"
)
_COUNTS_REPLY = re.compile(
    r"max_(completion_|new_)?tokens|completion|output|requested", re.IGNORECASE
)
_REPLY_LIMIT = re.compile(r"(?:at most|or equal to|\d >|\[1,) `?(\d{3,9})")
_LEAST_REPLY = 256
_SMALLEST_REAL_WINDOW = 2040
_TEMPLATE_CHARACTERS = 16


def _characters(messages: Sequence[Message]) -> tuple[int, int]:
    """The size of the text, and of the reasoning, which a template may leave out."""
    text = sum(len(message.content) + _TEMPLATE_CHARACTERS for message in messages)
    calls = sum(len(call.arguments) for message in messages for call in message.tool_calls)
    return text + calls, sum(len(message.reasoning) for message in messages)


def rough_tokens(messages: Sequence[Message]) -> int:
    """On the high side for code and English."""
    return sum(_characters(messages)) // 3


@dataclass(frozen=True)
class _Count:
    """A prompt, and its size by the server's own count."""

    length: int
    fingerprint: int
    tokens: int


def _fingerprint(messages: Sequence[Message]) -> int:
    return hash(tuple((message.content, message.reasoning) for message in messages))


class ContextWindow:
    """A model's context, as far as it is known. It only shrinks, as the server shows its limits."""

    def __init__(
        self, tokens: int, reply_tokens: int, reply_share: float, *, guessed: bool
    ) -> None:
        self.tokens, self.guessed = tokens, guessed
        self._reply_tokens, self._reply_share = reply_tokens, reply_share
        self._counts: dict[object, _Count] = {}

    @property
    def reply_tokens(self) -> int:
        return min(self._reply_tokens, int(self.tokens * self._reply_share))

    def cap_replies(self, error: str, asked: int) -> bool:
        """Learns from a refusal of `max_tokens` for being more than the model ever writes."""
        found = _REPLY_LIMIT.search(error)
        if not (found and re.search(r"max_\w*tokens", error) and 0 < int(found[1]) < asked):
            return False
        self._reply_tokens = int(found[1])
        return True

    def learn(self, tokens: int) -> None:
        self.tokens, self.guessed = min(self.tokens, tokens), False

    def _extended(self, request: Request) -> _Count | None:
        """The counted prompt with which this one begins."""
        count = self._counts.get(request.caller.identity)
        if count and _fingerprint(request.messages[: count.length]) == count.fingerprint:
            return count
        return None

    def estimate(self, request: Request) -> int:
        """Exact for what the server has counted, and on the high side for the rest."""
        count = self._extended(request) or _Count(0, 0, 0)
        return count.tokens + rough_tokens(request.messages[count.length :])

    def _modest_estimate(self, request: Request) -> int:
        """With no count to go by, a high guess would cut replies short for nothing."""
        return self.estimate(request) * (4 if self._extended(request) else 3) // 4

    def max_tokens(self, request: Request) -> int:
        free = self.tokens - self._modest_estimate(request)
        return min(self.reply_tokens, max(free, _LEAST_REPLY))

    def after_overflow(self, error: str, request: Request, asked: int) -> int | None:
        """Learns from the error. Returns a smaller `max_tokens` if the prompt itself may fit."""
        limit, prompt = _LIMIT.search(error), _PROMPT.search(error)
        if limit:
            self.learn(int(limit[1]))
        counted = int(prompt[1]) if prompt else self._modest_estimate(request)
        smaller = self.tokens - counted
        if not (limit and prompt) or "at least" in error:
            smaller = min(smaller, asked // 4)
        if _COUNTS_REPLY.search(error) and _LEAST_REPLY <= smaller < asked:
            return smaller
        if self.guessed:
            self.tokens = max(
                _SMALLEST_REAL_WINDOW, min(self.tokens, self.estimate(request)) * 3 // 4
            )
        return None

    def cut_at(self, request: Request, tokens: int) -> int | None:
        """Records the server's count. Returns the size at which it stopped growing, if it has."""
        if request.caller.role == "formatter" or not tokens:
            return None
        earlier = self._extended(request)
        # A count that no prompt of this size could reach is made up, and shows nothing.
        real = range(_SMALLEST_REAL_WINDOW, sum(_characters(request.messages)))
        if earlier and tokens <= earlier.tokens and earlier.tokens in real:
            added, _ = _characters(request.messages[earlier.length :])
            _, reasoning = _characters(request.messages[: earlier.length])
            # A template that drops old reasoning shrinks a prompt too, but by no more than that.
            if tokens == earlier.tokens or earlier.tokens - tokens + added // 16 > reasoning:
                return earlier.tokens if added > 100 else None
        count = _Count(len(request.messages), _fingerprint(request.messages), tokens)
        self._counts[request.caller.identity] = count
        return None
