"""Replies that never end, and what servers do to them on the way."""

import asyncio
import itertools

import pytest
from aiohttp import web

from crossfix.actions import get_format
from crossfix.core.errors import ServerError
from crossfix.core.messages import Message
from crossfix.models import http
from crossfix.models.base import Sampling
from tests.models.mock import Mock, delta, error, in_turn, prompt, says, sse, stream

QWEN = "Qwen/Qwen3.5-27B"


class Endless:
    """A stream that goes on until the client leaves."""

    def __init__(self, pieces, pause=0):
        self.pieces, self.pause = pieces, pause
        self.begun, self.closed = asyncio.Event(), asyncio.Event()

    def response(self):
        async def body():
            try:
                for piece in self.pieces:
                    yield piece.encode()
                    self.begun.set()
                    await asyncio.sleep(self.pause)
            finally:
                self.closed.set()

        return web.Response(body=body(), content_type="text/event-stream")


def looping(field):
    words = itertools.cycle(["Wait", ",", " let", " me", " see. "])
    return Endless(sse(delta(**{field: word})) for word in words)


def kept_alive(filler):
    return Endless(itertools.chain([sse(delta(content="a"))], itertools.repeat(filler)), 0.01)


async def test_a_stream_is_closed_once_it_has_said_enough():
    words = ["```\n", "old", "\n``", "`\n", "Now:\n```\n", "new", "\n``", "`\n"]
    pieces = itertools.chain(words, (f"and {n} " for n in itertools.count()))
    mock = Mock(in_turn(Endless(sse(delta(content=piece)) for piece in pieces).response()))
    sampling = Sampling(500, is_enough=lambda text: "new" in text)
    reply = await mock.ask(prompt(sampling=sampling))
    assert (reply.finish, reply.message.content) == ("complete", "".join(words))


@pytest.mark.parametrize("field", ["content", "reasoning"])
async def test_a_stream_that_repeats_is_closed_early(field):
    reply = await Mock(in_turn(looping(field).response())).ask()
    assert reply.finish == "truncated"
    assert len(getattr(reply.message, field)) < 3300


async def test_long_text_that_only_nearly_repeats_is_read_to_its_end():
    rows = [delta(content=f"    assert f({number}) == 0\n") for number in range(400)]
    reply = await Mock(in_turn(stream(*rows, delta("stop")))).ask()
    assert (reply.finish, reply.message.content.count("\n")) == ("complete", 400)


@pytest.mark.parametrize(
    ("owner", "field"), [("vllm", "thinking_token_budget"), ("llamacpp", "thinking_budget_tokens")]
)
@pytest.mark.parametrize(("chosen", "sent"), [(None, 4000), (100, 100), (9000, 7000)])
async def test_a_server_that_has_a_thinking_budget_gets_one(owner, field, chosen, sent):
    server = Mock(owned_by=owner)
    await server.ask(max_tokens=8000, thinking_tokens=chosen)
    assert server.bodies[0][field] == sent


async def test_vllm_without_a_reasoning_parser_goes_without_the_budget():
    refusal = error(400, "thinking_token_budget is set but reasoning_config is not configured.")
    server = Mock(in_turn(refusal), owned_by="vllm")
    assert (await server.ask()).message.content == "ok"
    assert "thinking_token_budget" not in server.bodies[1]


@pytest.mark.parametrize(
    ("owner", "switch"),
    [
        ("sglang", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("library", {"reasoning_effort": "none"}),
    ],
)
async def test_elsewhere_a_model_that_thinks_past_its_budget_is_made_to_answer(owner, switch):
    thoughts = Endless(sse(delta(reasoning=f"{number} ")) for number in itertools.count())
    server = Mock(in_turn(thoughts.response()), id=QWEN, owned_by=owner)
    reply = await server.ask(thinking_tokens=100)
    assert (reply.message.content, reply.finish, reply.usage.calls) == ("ok", "complete", 2)
    assert 100 < reply.usage.completion_tokens < 300
    assert switch.items() <= server.bodies[1].items()
    assert not switch.items() <= server.bodies[0].items()


@pytest.mark.parametrize("filler", [": keep-alive\n\n", sse(delta(content="")), sse({})])
async def test_what_only_keeps_a_connection_alive_does_not_hold_off_the_timeout(filler):
    with pytest.raises(ServerError, match=r"raise model\.timeout"):
        await Mock(in_turn(kept_alive(filler).response())).ask(timeout=0.2, patience=0)


async def test_a_cancelled_call_closes_its_connection():
    endless = kept_alive(": keep-alive\n\n")
    async with Mock(in_turn(endless.response())).running() as model:
        call = asyncio.create_task(model.complete(prompt()))
        await endless.begun.wait()
        call.cancel()
        await asyncio.wait_for(endless.closed.wait(), 60)
        assert call.cancelled()
        assert (await model.complete(prompt())).message.content == "ok"


async def test_ollamas_silent_end_is_a_rejected_reply():
    server = Mock(lambda body: stream(delta(content="a"), delta()), owned_by="library")
    assert (await server.ask()).finish == "rejected"
    assert len({body["seed"] for body in server.bodies}) == len(server.bodies) == 3


@pytest.mark.parametrize("name", ["toolcall", "tool_call"])
@pytest.mark.parametrize("erases", [True, False])
async def test_a_call_that_vllms_parser_erases_is_read_from_the_tokens(name, erases):
    action_format = get_format(name)
    call = action_format.render("", "echo é").content

    def answer(body):
        events = []
        for token in ["Look.", "\n", *call.partition(">"), "<|im_end|>"]:
            hidden = token == "<|im_end|>" or (erases and token != "Look.")
            events.append(delta(content="" if hidden else token))
            if body.get("logprobs"):
                events[-1]["choices"][0]["logprobs"] = {"content": [{"token": token}]}
        return stream(*events, delta("stop"))

    system = Message(role="system", content=action_format.instructions)
    reply = await Mock(answer, id=QWEN, owned_by="vllm").ask(prompt(system))
    assert reply.message.content == f"Look.\n{call}"


@pytest.mark.parametrize("name", ["anthropic/claude-opus-5", "qwen/qwen3.6-27b"])
async def test_claude_on_openrouter_is_cached(monkeypatch, name):
    async with Mock(id=name) as server:
        hosts = {server.url.removesuffix("/v1"): "openrouter"}
        monkeypatch.setattr("crossfix.models.discovery._HOSTS", hosts)
        async with server.model(thinking_tokens=2000) as model:
            assert model.traits(prompt().caller).priced
            await model.complete(prompt())
    assert server.bodies[0]["reasoning"] == {"max_tokens": 2000}
    assert ("cache_control" in server.bodies[0]) == ("claude" in name)


@pytest.mark.parametrize("prices", [None, {"prompt": 1, "completion": 2}])
async def test_traits_say_whether_replies_have_a_cost(prices):
    async with Mock(lambda body: says()).running(prices=prices) as model:
        cost = (await model.complete(prompt())).usage.cost
        assert model.traits(prompt().caller).priced == (cost is not None) == bool(prices)


@pytest.fixture
def proxies(monkeypatch):
    def use(proxy, no_proxy=""):
        for scheme, value in {"http": proxy, "https": proxy, "no": no_proxy}.items():
            monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)
            monkeypatch.setenv(f"{scheme}_proxy", value)
        http.proxy_for.cache_clear()

    yield use
    http.proxy_for.cache_clear()


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("a.test, 10.0.0.0/8", "10.1.2.3:8000", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("192.168.1.7/24", "192.168.1.9", True),
        ("fd00::/8", "[fd00::1]:8000", True),
        ("fd00::1", "[fd00::1]", True),
        ("10.0.0.0/99,fd00::/8", "10.0.0.1", False),
        (".Corp.test", "gpu.corp.test.:8000", True),
        ("corp.test", "notcorp.test", False),
        ("*", "a.test", True),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(proxies, no_proxy, host, direct):
    proxies("proxy.test:3128", no_proxy)
    assert http.proxy_for(f"http://{host}/v1") == (None if direct else "http://proxy.test:3128")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("name", [None, "mock"])
async def test_a_proxy_that_refuses_is_named_and_the_key_is_not_blamed(proxies, scheme, name):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\nConnection: close\r\n\r\nNo")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        proxies(f"http://me:hunter2@{address}")
        with pytest.raises(ServerError) as raised:
            await Mock().ask(base_url=f"{scheme}://gpu.test/v1", name=name, patience=0)
    said = str(raised.value)
    assert "HTTP 403" in said
    assert f"the proxy {address}: add gpu.test to no_proxy" in said
    assert not any(word in said for word in ("key", "hunter2", "start the server"))


async def test_https_to_a_server_without_tls_says_so():
    async with Mock() as server:
        with pytest.raises(ServerError, match=r"TLS failed.*use http://"):
            async with server.model(base_url=server.url.replace("http", "https"), patience=0):
                pass


@pytest.mark.parametrize(("chosen", "sent"), [(None, None), (500, None), (2000, 2000)])
async def test_claude_gets_the_thinking_budget_that_the_user_sets(chosen, sent):
    server = Mock(lambda body: stream({"type": "message_delta", "delta": {"stop_reason": "end"}}))
    await server.ask(api="anthropic", thinking_tokens=chosen)
    assert server.bodies[0].get("thinking", {}).get("budget_tokens") == sent
