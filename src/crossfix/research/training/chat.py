"""Conversations as a model's chat template renders them, and as tokens with loss on the replies."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

from crossfix.config.model import ModelConfig
from crossfix.core.messages import Message, ToolCall
from crossfix.models.profiles import find_profile

Chat = list[dict[str, Any]]
Row = dict[str, Any]
IGNORED = -100


def chat_message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        fields["reasoning_content"] = message.reasoning
    if message.tool_calls:
        fields["tool_calls"] = [_chat_call(call) for call in message.tool_calls]
    if message.tool_call_id:
        fields["tool_call_id"] = message.tool_call_id
    return fields


def _chat_call(call: ToolCall) -> dict[str, Any]:
    # Templates want an object. A call with broken JSON never stays in a conversation.
    function = {"name": call.name, "arguments": json.loads(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def template_options(model: ModelConfig) -> dict[str, Any]:
    """What a server would be told to pass to the template."""
    profile = find_profile(model.name or "", model.profile)
    return dict((model.extra_body or {}).get("chat_template_kwargs", profile.template))


@dataclass(frozen=True)
class Template:
    tokenizer: Any
    options: Mapping[str, Any] = field(default_factory=dict)

    def render(self, messages: Chat, tools: Sequence[Any], *, to_answer: bool) -> str:
        text: str = self.tokenizer.apply_chat_template(
            messages,
            tools=list(tools) or None,
            add_generation_prompt=to_answer,
            tokenize=False,
            **self.options,
        )
        return text

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


@dataclass(frozen=True)
class Example:
    input_ids: list[int]
    replies: list[range]
    """The positions of the tokens to learn."""

    def within(self, limit: int) -> "Example":
        """Without the replies that end past the limit. None is cut in two."""
        replies = [reply for reply in self.replies if reply.stop <= limit]
        return Example(self.input_ids[: replies[-1].stop if replies else 0], replies)

    def labels(self) -> list[int]:
        labels = [IGNORED] * len(self.input_ids)
        for reply in self.replies:
            labels[reply.start : reply.stop] = self.input_ids[reply.start : reply.stop]
        return labels


def examples(rows: Iterable[Row], template: Template) -> Iterator[Example]:
    """Replies share one sequence for as long as each prompt continues the text before it.

    TRL's assistant masks need a rewritten template, which for Qwen keeps reasoning that the server
    drops. So each reply is rendered after the very prompt that the model's own template gives it.
    """
    text, spans = "", list[range]()
    for prompt, answered in _replies(rows, template):
        if not prompt.startswith(text):
            yield _tokenized(text, spans, template)
            spans = []
        # What follows the token that ends a turn is the template's, not the model's.
        text = answered.rstrip()
        start = len(prompt if text.startswith(prompt) else commonprefix([prompt, text]))
        spans.append(range(start, len(text)))
    if spans:
        yield _tokenized(text, spans, template)


def _replies(rows: Iterable[Row], template: Template) -> Iterator[tuple[str, str]]:
    for row in rows:
        messages, tools = row["messages"], json.loads(row.get("tools", "[]"))
        for position, message in enumerate(messages):
            if message.get("weight"):
                yield (
                    template.render(messages[:position], tools, to_answer=True),
                    template.render(messages[: position + 1], tools, to_answer=False),
                )


def _tokenized(text: str, spans: Sequence[range], template: Template) -> Example:
    encoded = template.tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    starts, ends = zip(*encoded["offset_mapping"], strict=True)
    replies = [range(bisect_right(ends, at.start), bisect_left(starts, at.stop)) for at in spans]
    return Example(list(encoded["input_ids"]), replies)
