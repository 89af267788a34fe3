"""Anthropic's own API, against a mock that follows the types of its SDK."""

import json

import pytest

from crossfix.actions import get_format
from crossfix.core.messages import Message
from tests.models.mock import Mock, error, in_turn, prompt, stream

NATIVE = get_format("native")
THINKS = {"thinking": {"types": {"adaptive": {"supported": True}}}}
SYSTEM, TASK = Message(role="system", content="rules"), Message(role="user", content="task")
RESULT = Message(role="tool", content="a.py", tool_call_id="toolu_1")


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def answer(stop="tool_use"):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 95}
    return stream(
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "ping"},
        *block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "hmm"},
            {"type": "signature_delta", "signature": "sig"},
        ),
        *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Look."}),
        *block(
            2,
            {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {}},
            {"type": "input_json_delta", "partial_json": '{"command"'},
            {"type": "input_json_delta", "partial_json": ': "ls"}'},
        ),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    )


async def two_turns(mock, **settings):
    async with mock.running(api="anthropic", **settings) as model:
        reply = await model.complete(prompt(SYSTEM, TASK, tools=NATIVE.tools))
        await model.complete(prompt(SYSTEM, TASK, reply.message, RESULT, tools=NATIVE.tools))
    return reply


async def test_a_conversation_with_thinking_tools_and_caching(monkeypatch):
    monkeypatch.setenv("CROSSFIX_API_KEY", "dummy-123")
    mock = Mock(lambda body: answer(), id="claude-opus-5", capabilities=THINKS)
    prices = {"prompt": 5, "cached": 0.5, "cache_write": 6.25, "completion": 25}
    reply = await two_turns(mock, prices=prices)
    assert NATIVE.parse(reply).command == "ls"
    assert (reply.usage.prompt_tokens, reply.usage.cached_tokens) == (1000, 900)
    assert reply.usage.cost == pytest.approx((5 * 5 + 900 * 0.5 + 95 * 6.25 + 20 * 25) / 1e6)
    assert mock.headers[1]["x-api-key"] == "dummy-123"
    cached, body = {"cache_control": {"type": "ephemeral"}}, mock.bodies[1]
    assert body["thinking"] == {"type": "adaptive"}
    assert body["system"] == [{"type": "text", "text": "rules", **cached}]
    assert [message["content"] for message in body["messages"]] == [
        [{"type": "text", "text": "task", **cached}],
        [
            {"type": "thinking", "thinking": "hmm", "signature": "sig"},
            {"type": "text", "text": "Look."},
            {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls"}},
        ],
        [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "a.py", **cached}],
    ]


async def test_thinking_that_is_refused_is_left_out():
    refusal = "messages.1.content.0: Invalid `signature` in `thinking` block"
    mock = Mock(lambda body: error(400, refusal) if '"sig"' in json.dumps(body) else answer())
    await two_turns(mock)
    assert len(mock.bodies) == 3


async def test_an_overload_inside_the_stream_is_retried():
    overloaded = stream({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
    mock = Mock(in_turn(overloaded, answer("max_tokens")))
    assert (await mock.ask(api="anthropic")).finish == "truncated"
