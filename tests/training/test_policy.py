import asyncio
import json

import pytest

from crossfix.actions import get_format
from crossfix.core.errors import ContextOverflow
from crossfix.core.messages import Message
from crossfix.models import Caller, Request, Traits
from crossfix.research.training.chat import Template
from crossfix.research.training.rollouts import Policy, Rounds, Sample, learn_tool_calls
from tests import needs
from tests.training import tiny

OPENING = [Message(role="system", content="be brief"), Message(role="user", content="the issue")]


async def test_rollouts_of_any_length_share_each_batch():
    batches = []

    def draw(prompts):
        batches.append(sorted(prompts))
        return [Sample(prompt, None, True) for prompt in prompts] or None

    async def rollout(turns):
        for _ in range(turns):
            await asyncio.sleep(0.001 * turns)
            assert (await rounds.sample([turns])).ids == [turns]
        return turns

    rounds = Rounds(draw)
    assert await rounds.play([rollout(3), rollout(0), rollout(1)]) == [3, 0, 1]
    assert batches == [[[1], [3]], [[3]], [[3]], []]


def saying(text, template="smollm2", window=9999):
    template = Template(tiny.tokenizer(template))
    sample = Sample(template.encode(f"{text}<|im_end|>"), None, True)
    rounds = Rounds(lambda prompts: [sample] * len(prompts) or None)
    policy = Policy(template, Traits("tiny", window, 50, "markdown_bash"), rounds)

    async def ask(messages, tools=()):
        request = Request(Caller(1, "fix", "planner"), messages, 0, tools)
        return (await rounds.play([policy.complete(request)]))[0].message

    return policy, template.tokenizer, ask


@needs.package("trl")
async def test_only_drawn_tokens_are_marked_and_a_new_conversation_is_a_new_segment():
    policy, words, ask = saying("ls")
    reply = await ask(OPENING)
    await ask([*OPENING, reply, Message(role="user", content="calc.py")])
    await ask([OPENING[0], Message(role="user", content="memos")])
    first, second = policy.segments
    drawn = [token for token, own in zip(first.ids, first.drawn, strict=True) if own]
    assert words.decode(drawn) == "ls<|im_end|>ls<|im_end|>"
    assert "<|im_start|>user\ncalc.py<|im_end|>" in words.decode(first.ids)
    assert "calc.py" not in words.decode(second.ids)


@needs.package("trl")
async def test_a_prompt_past_the_window_is_an_overflow():
    _, _, ask = saying("ls", window=60)
    with pytest.raises(ContextOverflow):
        await ask(OPENING)


@needs.package("trl")
async def test_native_tool_calls_are_parsed_as_a_server_would():
    call = "<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"
    _, words, ask = saying(f"hm\n</think>\n\n{call}", "qwen3_5_think")
    learn_tool_calls(words)
    message = await ask(OPENING, get_format("native").tools)
    assert message.reasoning == "hm"
    assert [json.loads(call.arguments) for call in message.tool_calls] == [{"command": "ls"}]
