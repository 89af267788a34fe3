"""What is retried, what stops a run, and how a server is waited for."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from crossfix.core.errors import InputError, ServerError
from crossfix.models.http import from_response
from tests.models.mock import Mock, delta, error, in_turn, prompt, says, stream, trickle


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "no such thing"),
        (400, "Field required, in the message: edit pom.xml"),
        (401, "bad key"),
        (429, "insufficient_quota"),
        (500, "Jinja Exception: System message must be at the beginning."),
    ],
)
async def test_a_refusal_stops_at_once_with_the_servers_words(status, message):
    mock = Mock(lambda body: error(status, message))
    with pytest.raises(ServerError, match=f"HTTP {status}: {message}"):
        await mock.ask()
    assert len(mock.bodies) == 1


@pytest.mark.parametrize(
    "first",
    [
        lambda: error(503, "Loading model"),
        lambda: error(500, "Context size has been exceeded."),
        lambda: web.Response(status=502, text='<?xml version="1.0"?><html>Bad Gateway</html>'),
        lambda: stream(delta(content="rm -rf"), {"error": {"message": "engine died", "code": 500}}),
        lambda: stream(delta(content="rm -rf"), {}),
        lambda: stream(delta("abort", content="rm -rf")),
        lambda: web.Response(text="data: {broken\n\n"),
        lambda: stream(delta("stop", content=5)),
        lambda: stream(delta("stop", reasoning=[1])),
    ],
)
async def test_what_is_passing_is_retried_and_no_part_of_it_kept(first):
    mock = Mock(in_turn(first()))
    assert (await mock.ask()).message.content == "ok"
    assert mock.bodies[0] == mock.bodies[1]


async def test_retry_after_is_honoured(monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    await Mock(in_turn(error(429, "slow down", {"Retry-After": "7"}))).ask()
    assert 7 in pauses


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
    ],
)
def test_forms_of_retry_after(headers, seconds):
    assert from_response(429, "", headers).retry_after == seconds


async def test_a_wait_longer_than_our_patience_stops_the_run():
    later = formatdate(time.time() + 3600, usegmt=True)
    with pytest.raises(ServerError, match="asks for a wait"):
        await Mock(lambda body: error(429, "slow down", {"Retry-After": later})).ask()


PARSER_ERROR = "XML syntax error on line 3: element <parameter> closed by </function>"


async def test_a_parser_error_changes_the_seed():
    mock = Mock(lambda body: error(500, PARSER_ERROR) if body["seed"] == 1 else says())
    assert (await mock.ask(patience=0)).finish == "complete"


async def test_a_parser_error_for_every_seed_is_a_rejected_reply_not_an_outage():
    mock = Mock(lambda body: error(500, PARSER_ERROR))
    assert (await mock.ask(patience=0)).finish == "rejected"
    assert len({body["seed"] for body in mock.bodies}) == 3


@pytest.mark.parametrize("replies", [0, 1])
async def test_a_server_that_never_gave_a_reply_is_at_fault_itself(replies):
    mock = Mock(lambda _: error(500, PARSER_ERROR) if len(mock.bodies) > replies else says())
    async with mock.running() as model:
        for candidate in [1] * replies + [1, 2, 3, 1]:
            await model.complete(prompt(candidate=candidate))
        if replies:
            assert (await model.complete(prompt())).finish == "rejected"
        else:
            with pytest.raises(ServerError, match=r"every request failed.*XML syntax error"):
                await model.complete(prompt())


async def test_a_stalled_request_is_closed_before_the_next():
    order = []

    async def answer(body):
        order.append("asked")
        if len(order) == 1:
            try:
                await asyncio.Event().wait()
            finally:
                order.append("closed")
        return says()

    await Mock(answer).ask(timeout=0.5)
    assert order[:3] == ["asked", "closed", "asked"]


async def test_a_slow_reply_may_take_longer_than_the_timeout():
    mock = Mock(lambda body: trickle(30, 0.05))
    assert (await mock.ask(timeout=1, patience=0)).message.content == "x" * 30


async def test_a_server_that_restarts_is_waited_for():
    mock = Mock()
    async with mock.running() as model:
        await mock.stop()
        reply = asyncio.create_task(model.complete(prompt()))
        while not mock.notes:
            await asyncio.sleep(0.01)
        await mock.start()
        assert (await reply).message.content == "ok"
    assert "model.patience" in mock.notes[0]
    assert mock.notes[1:] == ["The model server answers again."]


async def test_patience_ends():
    with pytest.raises(ServerError, match=r"gave up after 0.3 s.*overloaded"):
        await Mock(lambda body: error(503, "overloaded")).ask(patience=0.3)


async def test_a_server_that_was_never_there_gets_no_patience():
    async with Mock() as mock:
        pass
    with pytest.raises(ServerError, match=f"cannot reach {mock.url}.*refused"):
        async with mock.model(patience=1e6):
            pass


async def test_a_server_that_is_still_loading_is_waited_for():
    mock = Mock()
    listing = web.json_response(mock.pages["/v1/models"])
    answers = [error(503, "Loading model"), listing]
    mock.pages["/v1/models"] = lambda: answers.pop(0)
    assert (await mock.ask()).model == "mock"


@pytest.mark.parametrize("name", [None, "mock"])
async def test_a_base_url_without_v1(name):
    async with Mock() as mock:
        root = mock.url.removesuffix("/v1")
        with pytest.raises((InputError, ServerError), match=f"{root}/.*404.*{mock.url}.*: mock"):
            async with mock.model(base_url=root, name=name) as model:
                await model.complete(prompt())


async def test_a_wrong_model_name():
    mock = Mock(lambda body: error(404, "The model `mok` does not exist."))
    with pytest.raises(ServerError, match=r"/v1/chat/completions.*the server has: mock"):
        await mock.ask(name="mok")
    assert len(mock.bodies) == 1


async def test_several_models_and_no_name():
    mock = Mock()
    mock.pages["/v1/models"]["data"].append({"id": "other"})
    with pytest.raises(InputError, match="has mock, other: name one with --model"):
        await mock.ask()


async def test_a_redirect_is_not_followed():
    async with Mock() as elsewhere:
        target = {"Location": f"{elsewhere.url}/chat/completions"}
        with pytest.raises(ServerError, match="redirected to"):
            await Mock(lambda body: web.Response(status=307, headers=target)).ask()
    assert not elsewhere.bodies


async def test_a_candidate_sticks_to_its_server_and_moves_when_that_fails():
    async with Mock() as one, Mock() as two, one.model(base_url=[one.url, two.url]) as model:
        for candidate in (1, 2, 1, 2):
            await model.complete(prompt(candidate=candidate))
        await one.stop()
        await model.complete(prompt(candidate=1))
        await one.start()
        await model.complete(prompt(candidate=1))
    assert [body["seed"] for body in one.bodies] == [1, 1]
    assert [body["seed"] for body in two.bodies] == [2, 2, 1, 1]


async def test_one_of_several_servers_may_be_down_at_the_start():
    async with Mock() as down:
        pass
    async with Mock() as up, up.model(base_url=f"{down.url}, {up.url}", patience=0) as model:
        assert (await model.complete(prompt())).finish == "complete"


async def test_the_runs_of_a_benchmark_spread_over_the_servers():
    async with Mock() as one, Mock() as two, one.model(base_url=[one.url, two.url]) as model:
        for run in "abcdabcd":
            await model.complete(prompt(run, run=run))
    assert ["".join(body["messages"][0]["content"] for body in m.bodies) for m in (one, two)] == [
        "acac",
        "bdbd",
    ]
