"""Anthropic's own Messages API, which unlike its compatible one caches prompts."""

import json

from crossfix.config.model import ModelConfig
from crossfix.core.messages import Message
from crossfix.models.base import Request
from crossfix.models.discovery import Served
from crossfix.models.http import Failure
from crossfix.models.wire import Answer, Json, PartialCall

_CACHED = {"cache_control": {"type": "ephemeral"}}
_LEAST_BUDGET = 1024
_THOUGHTS = ("thinking", "redacted_thinking")


class Anthropic:
    path = "/messages"

    def __init__(self, config: ModelConfig, served: Served) -> None:
        self._name, self._config = served.name, config
        self.no_thinking: Json = {}
        self._options: Json = config.sampling | (config.extra_body or {})
        if served.adaptive_thinking:
            self._options.setdefault("thinking", {"type": "adaptive"})
        self._refused_signatures: set[str] = set()

    def body(self, request: Request, max_tokens: int, seed: int) -> Json:
        system = [_text(each.content) for each in request.messages if each.role == "system"]
        messages = [self._message(each) for each in request.messages if each.role != "system"]
        # Candidates share the first prompt; the last block is where the next turn picks up.
        for blocks in (system, messages[0]["content"], messages[-1]["content"]):
            blocks[-1:] = [block | _CACHED for block in blocks[-1:]]
        body: Json = {"model": self._name, "max_tokens": max_tokens, "stream": True}
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
            body["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
        # Adaptive thinking takes no budget, and its entry in the options replaces this one.
        budget = self._config.thinking_budget(max_tokens) if self._config.thinking_tokens else 0
        if budget >= _LEAST_BUDGET:
            body["thinking"] = {"type": "enabled", "budget_tokens": budget}
        if system:
            body["system"] = system
        return body | {"messages": messages} | self._options

    def _message(self, message: Message) -> Json:
        if message.role == "tool":
            result = {"tool_use_id": message.tool_call_id, "content": message.content}
            return {"role": "user", "content": [{"type": "tool_result", **result}]}
        thoughts = message.echo.get("thoughts", ())
        blocks = [each for each in thoughts if _signature(each) not in self._refused_signatures]
        if message.content.strip() or not message.tool_calls:
            blocks.append(_text(message.content))
        for call in message.tool_calls:
            use = {"id": call.id, "name": call.name, "input": json.loads(call.arguments)}
            blocks.append({"type": "tool_use", **use})
        return {"role": message.role, "content": blocks}

    def adapt(self, failure: Failure, body: Json) -> bool:
        """Signed thinking may be refused once the history before it has been shortened."""
        if failure.status != 400 or "thinking" not in failure.message:
            return False
        blocks = (block for message in body["messages"] for block in message["content"])
        sent = {_signature(block) for block in blocks if block["type"] in _THOUGHTS}
        self._refused_signatures |= sent
        return bool(sent)

    def read(self, event: Json, answer: Answer) -> None:
        match event.get("type"):
            case "message_start":
                _read_usage(event["message"].get("usage") or {}, answer)
            case "content_block_start":
                _start_block(event["index"], event["content_block"], answer)
            case "content_block_delta":
                _read_delta(event["index"], event["delta"], answer)
            case "message_delta":
                _read_usage(event.get("usage") or {}, answer)
                answer.finish = event["delta"].get("stop_reason") or answer.finish


def _text(text: str) -> Json:
    """The API refuses a blank block."""
    return {"type": "text", "text": text if text.strip() else "(empty)"}


def _tool(function: Json) -> Json:
    named = {key: function[key] for key in ("name", "description")}
    return named | {"input_schema": function["parameters"]}


def _signature(thought: Json) -> str:
    return str(thought.get("signature") or thought.get("data"))


def _read_usage(usage: Json, answer: Answer) -> None:
    """Counts are cumulative, and `input_tokens` leaves out what the cache read or wrote."""
    fresh = answer.prompt_tokens - answer.cached_tokens - answer.cache_write_tokens
    fresh = usage.get("input_tokens") or fresh
    answer.cached_tokens = usage.get("cache_read_input_tokens") or answer.cached_tokens
    answer.cache_write_tokens = (
        usage.get("cache_creation_input_tokens") or answer.cache_write_tokens
    )
    answer.prompt_tokens = fresh + answer.cached_tokens + answer.cache_write_tokens
    answer.completion_tokens = usage.get("output_tokens") or answer.completion_tokens


def _start_block(index: int, block: Json, answer: Answer) -> None:
    if block["type"] == "tool_use":
        answer.calls[index] = PartialCall(block["id"], block["name"])
    elif block["type"] in _THOUGHTS:
        answer.echo.setdefault("thoughts", []).append(block)
    elif block["type"] == "text":
        answer.content.append(block.get("text", ""))


def _read_delta(index: int, delta: Json, answer: Answer) -> None:
    match delta["type"]:
        case "text_delta":
            answer.content.append(delta["text"])
        case "input_json_delta":
            answer.calls[index].arguments.append(delta["partial_json"])
        case "thinking_delta":
            answer.reasoning.append(delta["thinking"])
            answer.echo["thoughts"][-1]["thinking"] += delta["thinking"]
        case "signature_delta":
            answer.echo["thoughts"][-1]["signature"] = delta["signature"]
