"""A model server whose every byte a test chooses."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager

from aiohttp import web

from crossfix.config.model import ModelConfig
from crossfix.core.messages import Message
from crossfix.models import Caller, Request, open_model


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def stream(*events):
    return web.Response(text=sse(*events) + "data: [DONE]\n\n", content_type="text/event-stream")


def trickle(tokens, pause):
    async def body():
        for _ in range(tokens):
            yield sse(delta(content="x")).encode()
            await asyncio.sleep(pause)
        yield sse(delta("stop")).encode()

    return web.Response(body=body(), content_type="text/event-stream")


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def says(content="ok", *, finish="stop", prompt=10, completion=2, cached=0, **fields):
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return stream(delta(content=content, **fields), delta(finish), {"choices": [], "usage": usage})


def call(arguments, name="bash", number=0):
    function = {"name": name, "arguments": arguments}
    return {"index": number, "id": f"call_{number}", "type": "function", "function": function}


def error(status, message, headers=None, **fields):
    body = {"error": {"message": message, **fields}}
    return web.json_response(body, status=status, headers=headers)


def in_turn(*answers):
    """Gives each answer once, and then plain ones."""
    left = list(answers)
    return lambda body: left.pop(0) if left else says()


def prompt(*texts, candidate=1, phase="fix", role="planner", run="", **options):
    """A request whose messages alternate between the user and the model."""
    roles = ("user", "assistant")
    messages = [
        text if isinstance(text, Message) else Message(role=roles[number % 2], content=text)
        for number, text in enumerate(texts or ["hello"])
    ]
    return Request(Caller(candidate, phase, role, run), messages, seed=candidate, **options)


class Mock:
    """`answer` maps a request's body to a response; `pages` maps a path to its JSON."""

    def __init__(self, answer=lambda body: says(), **model):
        self.answer = answer
        self.pages = {"/v1/models": {"data": [{"id": "mock", "max_model_len": 100_000, **model}]}}
        self.bodies, self.headers, self.notes = [], [], []
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    async def _handle(self, request):
        if request.method == "GET" and request.path in self.pages:
            page = self.pages[request.path]
            return page() if callable(page) else web.json_response(page)
        if request.path not in ("/v1/chat/completions", "/v1/messages"):
            return web.json_response({"detail": "Not Found"}, status=404)
        self.bodies.append(json.loads(await request.content.read()))
        self.headers.append(request.headers)
        response = self.answer(self.bodies[-1])
        return await response if inspect.isawaitable(response) else response

    async def start(self):
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        await self._runner.cleanup()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    def model(self, **settings):
        config = ModelConfig(**{"base_url": self.url, "patience": 20} | settings)
        return open_model(config, self.notes.append)

    @asynccontextmanager
    async def running(self, **settings):
        async with self, self.model(**settings) as model:
            yield model

    async def ask(self, request=None, **settings):
        async with self.running(**settings) as model:
            return await model.complete(request or prompt())
