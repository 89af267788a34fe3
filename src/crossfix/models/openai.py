"""The chat completions API, with what each server adds to it or leaves out."""

import json
import re
from typing import Any

from crossfix.config.model import ModelConfig
from crossfix.core.messages import Message
from crossfix.models.base import Request
from crossfix.models.discovery import Served
from crossfix.models.http import Failure
from crossfix.models.profiles import Profile
from crossfix.models.wire import CALL_TAG, Answer, Json, PartialCall

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_TEMPLATED = ("vllm", "sglang", "llama.cpp", "transformers")
_BUDGET_FIELDS = {"vllm": "thinking_token_budget", "llama.cpp": "thinking_budget_tokens"}
_ESSENTIAL = ("model", "messages", "tools")
_UNSUPPORTED = re.compile(
    "support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|configured)"
    "|extra|deprecated",
    re.IGNORECASE,
)


def chat_message(message: Message, *, reasoning: bool = True) -> Json:
    """Reasoning goes back under the name that the server gave it."""
    sent: Json = {"role": message.role, "content": message.content}
    if message.tool_call_id:
        sent["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    if reasoning and message.reasoning:
        sent[message.echo.get("field", "reasoning_content")] = message.reasoning
    if reasoning and "reasoning_details" in message.echo:
        sent["reasoning_details"] = message.echo["reasoning_details"]
    return sent


def _names_unsupported(failure: Failure, field: str) -> bool:
    named = re.search(rf"\b{field}\b", failure.body)
    return bool(failure.status in (400, 422) and named and _UNSUPPORTED.search(failure.body))


class OpenAI:
    path = "/chat/completions"

    def __init__(self, config: ModelConfig, served: Served, profile: Profile) -> None:
        self._config, self._served, self._profile = config, served, profile
        self._extra = config.extra_body or {}
        self._echo = profile.echo_reasoning
        self._limit_field = "max_completion_tokens" if served.kind == "openai" else "max_tokens"
        # vLLM would obey by dropping all calls but the first, and part of a plan would run.
        self._tool_options: Json = {} if served.kind == "vllm" else {"parallel_tool_calls": False}
        self._dropped: set[str] = set()
        self._options = profile.sampling | config.sampling
        if served.kind == "llama.cpp" and "repetition_penalty" in self._options:
            self._options["repeat_penalty"] = self._options.pop("repetition_penalty")
        if served.kind in _TEMPLATED and profile.template:
            self._options["chat_template_kwargs"] = profile.template
        if served.kind == "transformers":
            self._options["generation_config"] = json.dumps({"do_sample": config.temperature != 0})
        if served.kind == "openrouter":
            self._options["plugins"] = [{"id": "context-compression", "enabled": False}]
            if "claude" in served.name:
                self._options["cache_control"] = {"type": "ephemeral"}
        self.no_thinking: Json = {"reasoning_effort": "none"} if served.kind == "ollama" else {}
        if served.kind in _TEMPLATED and profile.no_thinking:
            self.no_thinking = {"chat_template_kwargs": profile.template | profile.no_thinking}

    def body(self, request: Request, max_tokens: int, seed: int) -> Json:
        body = {
            "model": self._served.name,
            "messages": [chat_message(each, reasoning=self._echo) for each in request.messages],
            "stream": True,
            "stream_options": {"include_usage": True},
            self._limit_field: max_tokens,
            "seed": seed,
            **self._options,
            **self._budget(max_tokens),
        }
        if "temperature" in body and self._config.temperature is None:
            body["temperature"] = request.sampling.temperature or body["temperature"]
        if request.tools:
            body |= {"tools": request.tools, **self._tool_options}
        elif request.constraint:
            body |= self._constraint(request)
        if self._served.kind == "vllm" and not request.tools:
            # With no tools sent, its parser erases a call from the text, but not from these.
            body |= {"logprobs": True} if CALL_TAG in request.messages[0].content else {}
        return {key: body[key] for key in body if key not in self._dropped} | self._extra

    def _budget(self, max_tokens: int) -> Json:
        kind, tokens = self._served.kind, self._config.thinking_budget(max_tokens)
        if kind == "openrouter" and self._config.thinking_tokens is not None:
            # Only on request: it would also turn on thinking that is off by default.
            return {"reasoning": {"max_tokens": tokens} if tokens else {"enabled": False}}
        return {_BUDGET_FIELDS[kind]: tokens} if kind in _BUDGET_FIELDS else {}

    def _constraint(self, request: Request) -> Json:
        regex, grammar = request.constraint.get("regex"), request.constraint.get("gbnf")
        by_server: dict[str, Json] = {
            "vllm": {"structured_outputs": {"regex": regex}} if regex else {},
            "sglang": {"regex": regex} if regex else {},
            "llama.cpp": {"grammar": grammar} if grammar else {},
        }
        fields = by_server.get(self._served.kind, {})
        return fields and fields | self.no_thinking

    def adapt(self, failure: Failure, body: Json) -> bool:
        if "--enable-auto-tool-choice" in failure.message and "tool_choice" not in body:
            # The template still shows the tools, and the call arrives as text that we can read.
            self._tool_options = {"tool_choice": "none"}
            return True
        if "max_tokens" in body and _names_unsupported(failure, "max_completion_tokens"):
            self._limit_field = "max_completion_tokens"
            return True
        for field in _REASONING_FIELDS:
            if _names_unsupported(failure, field) and any(field in m for m in body["messages"]):
                self._echo = False
                return True
        optional = body.keys() - {*_ESSENTIAL, self._limit_field, *self._extra}
        refused = {field for field in optional if _names_unsupported(failure, field)}
        self._dropped |= refused | ({"stream_options"} if "stream" in refused else set())
        return bool(refused)

    def read(self, event: Json, answer: Answer) -> None:
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            answer.prompt_tokens = int(usage.get("prompt_tokens") or 0)
            answer.completion_tokens = int(usage.get("completion_tokens") or 0)
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
            answer.cached_tokens = int(cached or 0)
            if self._served.kind == "openrouter":
                answer.cost = usage.get("cost")
        for choice in (event.get("choices") or ())[:1]:
            _read_delta(choice.get("delta") or choice.get("message") or {}, answer)
            if logprobs := choice.get("logprobs"):
                answer.tokens += [each["token"] for each in logprobs.get("content") or ()]
            answer.finish = choice.get("finish_reason") or answer.finish


def _read_delta(delta: Json, answer: Answer) -> None:
    if content := delta.get("content"):
        parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        answer.content += parts
    for field in _REASONING_FIELDS:
        if delta.get(field):
            answer.reasoning.append(delta[field])
            answer.echo["field"] = field
            break
    for detail in delta.get("reasoning_details") or ():
        _add_detail(answer.echo.setdefault("reasoning_details", []), detail)
    for position, part in enumerate(delta.get("tool_calls") or ()):
        _add_call(answer, part.get("index", part.get("id") or position), part)


def _add_call(answer: Answer, key: object, part: Json) -> None:
    function = part.get("function") or {}
    known = answer.calls.get(key)
    if known and function.get("name") and known.id and part.get("id") not in (None, "", known.id):
        # Some servers number every call 0.
        answer.calls[object()] = answer.calls.pop(key)
    call = answer.calls.setdefault(key, PartialCall())
    call.id = call.id or part.get("id") or ""
    call.name = call.name or function.get("name") or ""
    arguments = function.get("arguments") or ""
    call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


def _add_detail(details: list[Any], part: Json) -> None:
    """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    text = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type", ""))
    if text and all(last.get(key) == part.get(key) for key in ("type", "index")):
        joined = (last.get(text) or "") + (part.get(text) or "")
        last |= {key: value for key, value in part.items() if value} | {text: joined}
    else:
        details.append(part)
