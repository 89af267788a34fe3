"""CPU time of the model client and the parser, beside the openai SDK where that is installed."""

import asyncio
import json
import subprocess
import sys
import time
from importlib.util import find_spec

TURNS, STREAMS, TOKENS = 40, 64, 100
HISTORY = [(("user", "assistant")[n % 2], f"{n} " + "some output\n" * 208) for n in range(201)]
"""500 KB."""
MOST_TURN_MS, MOST_GROWTH = 3, 20
RUNAWAYS = ["```bash\n", "<tool_bash>'", '<tool_call>{"a":', "<tool_bash>$(<<A ", "`", "</think>"]


async def serve():
    from tests.models.mock import Mock, trickle

    def answer(body):
        mock.bodies.clear()
        return trickle(TOKENS if len(body["messages"]) == 3 else 1, 0.02)

    mock = Mock(answer, max_model_len=10**6)
    async with mock:
        print(mock.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def crossfix_client(url, stack):
    from crossfix.config.model import ModelConfig
    from crossfix.core.messages import Message
    from crossfix.models import Caller, Request, open_model

    model = await stack.enter_async_context(open_model(ModelConfig(base_url=url), print))
    messages = [Message(role=role, content=text) for role, text in HISTORY]
    return lambda count: model.complete(Request(Caller(1, "fix", "planner"), messages[:count], 1))


async def openai_client(url, stack):
    from openai import AsyncOpenAI

    client = await stack.enter_async_context(AsyncOpenAI(base_url=url, api_key="none"))
    messages = [{"role": role, "content": text} for role, text in HISTORY]

    async def ask(count):
        create = client.chat.completions.create
        return [
            part async for part in await create(model="m", messages=messages[:count], stream=True)
        ]

    return ask


async def measure(client, url):
    from contextlib import AsyncExitStack

    async with AsyncExitStack() as stack:
        ask = await {"crossfix": crossfix_client, "openai": openai_client}[client](url, stack)
        await ask(1)
        started = time.process_time()
        for _ in range(TURNS):
            await ask(len(HISTORY))
        turned = time.process_time()
        await asyncio.gather(*(ask(3) for _ in range(STREAMS)))
        token = (time.process_time() - turned) / STREAMS / TOKENS
    print(json.dumps([started * 1e3, (turned - started) / TURNS * 1e3, token * 1e6]))


def parse_ms(text):
    from crossfix.actions import get_format
    from crossfix.core.messages import Message, Reply

    reply, times = Reply(message=Message(role="assistant", content=text)), []
    for _ in range(3):
        began = time.process_time()
        get_format("markdown_bash").parse(reply)
        times.append(time.process_time() - began)
    return min(times) * 1e3


def main():
    itself, figures = [sys.executable, "-m", "benchmarks.model_client"], {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    print(f"{'CPU':10} {'to first reply':>16} {'500 KB request':>16} {'streamed token':>16}")
    with subprocess.Popen([*itself, "serve"], **pipes) as server:
        url = server.stdout.readline().strip()
        for client in filter(find_spec, ("crossfix", "openai")):
            figures[client] = json.loads(subprocess.check_output([*itself, client, url]))
            print("{:10} {:13.0f} ms {:13.2f} ms {:13.0f} us".format(client, *figures[client]))
    thought = "Let me think about `this` and that.\n" * 300 + "</think><tool_bash>ls</tool_bash>"
    print(f"parsing 10 KB of reasoning and a command: {parse_ms(thought):.2f} ms")
    heredoc = "```bash\ncat <<E\n" + "a line of a long file\n" * 6400 + "E\n```"
    print(f"parsing a 140 KB heredoc: {parse_ms(heredoc):.2f} ms")
    growth = max(parse_ms(text * 50_000) / max(parse_ms(text * 5000), 0.1) for text in RUNAWAYS)
    print(f"parsing a runaway reply ten times as long: at most {growth:.1f} times the time")
    return figures["crossfix"][1] > MOST_TURN_MS or growth > MOST_GROWTH


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve"]:
            asyncio.run(serve())
        case [client, url]:
            asyncio.run(measure(client, url))
        case _:
            sys.exit(main())
