"""The context length: learning it, overflowing it, and servers that hide an overflow."""

import pytest
from aiohttp import web

from crossfix.core.errors import ContextOverflow, ServerError
from crossfix.core.messages import Message
from tests.models.mock import Mock, error, prompt, says, stream

CALLER = prompt().caller
LOADED = {"key": "mock", "max_context_length": 99_999}
INSTANCE = {"id": "mock", "config": {"context_length": 8000}}


def size(body):
    return sum(len(message["content"]) for message in body["messages"]) // 4


@pytest.mark.parametrize(
    ("entry", "pages"),
    [
        ({"max_model_len": 8000}, {}),
        ({"context_length": 8000}, {}),
        ({"max_input_tokens": 8000}, {}),
        (
            {"owned_by": "llamacpp", "meta": {"n_ctx_train": 99_999}},
            {"/props": {"default_generation_settings": {"n_ctx": 8000}}},
        ),
        (
            {"owned_by": "someone"},
            {"/api/ps": {"models": [{"name": "mock:latest", "context_length": 8000}]}},
        ),
        (
            {"owned_by": "organization_owner"},
            {"/api/v1/models": {"models": [LOADED | {"loaded_instances": [INSTANCE]}]}},
        ),
    ],
    ids=["vllm", "openrouter", "anthropic", "llama.cpp", "ollama", "lm studio"],
)
async def test_the_context_length_comes_from_the_server(entry, pages):
    mock = Mock(**{"max_model_len": None} | entry)
    mock.pages |= pages
    async with mock.running() as model:
        traits = model.traits(CALLER)
    assert (traits.context_tokens, traits.reply_tokens) == (8000, 2000)


VLLM = "This model's maximum context length is 8000 tokens. However, your prompt contains at least"
SGLANG = "Input length (9000 tokens) exceeds the maximum allowed length (8000 tokens)."
LLAMA = "request (9000 tokens) exceeds the available context size (8000 tokens), try increasing it"
STUDIO = "The number of tokens to keep from the initial prompt is greater than the context length"
TRANSFORMERS = "The prompt has 9000 tokens, but the model takes at most 8000, prompt and answer"
OVERFLOWS = {
    "vllm": (lambda: error(400, f"{VLLM} 8001 input tokens"), 8000),
    "vllm, old": (lambda: error(400, f"{VLLM[:45]} However, you requested 9100 tokens"), 8000),
    "sglang": (lambda: web.json_response({"object": "error", "message": SGLANG}, status=400), 8000),
    "sglang stream": (lambda: stream({"error": {"message": SGLANG, "code": 400}}), 8000),
    "llama.cpp": (lambda: error(400, LLAMA, type="exceed_context_size_error", n_ctx=8000), 8000),
    "lm studio": (lambda: web.json_response({"error": STUDIO}, status=400), None),
    "lm studio 200": (lambda: web.json_response({"error": STUDIO}), None),
    "openai": (lambda: error(400, "Input tokens exceed the configured limit of 8000 tokens"), 8000),
    "openrouter": (
        lambda: error(400, "", metadata={"error_type": "context_length_exceeded"}),
        None,
    ),
    "anthropic": (lambda: error(400, "prompt is too long: 9000 tokens > 8000 maximum"), 8000),
    "transformers": (lambda: web.json_response({"detail": TRANSFORMERS}, status=400), 8000),
    "a proxy": (lambda: web.Response(status=413), None),
}


@pytest.mark.parametrize(("answer", "limit"), OVERFLOWS.values(), ids=OVERFLOWS)
async def test_each_servers_overflow_is_recognised_and_shrinks_the_window(answer, limit):
    mock = Mock(lambda body: answer(), max_model_len=None)
    async with mock.running() as model:
        with pytest.raises(ContextOverflow):
            await model.complete(prompt("x" * 36_000))
        window = model.traits(CALLER).context_tokens
    assert len(mock.bodies) == 1
    assert window == limit if limit else window < 10_000


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8000 tokens. However, you requested {total} tokens "
        "(6000 in the messages, {reply} in the completion).",
        "Requested token count exceeds the model's maximum context length of 8000 tokens. You "
        "requested a total of {total} tokens: 6000 tokens from the input messages and {reply} "
        "tokens for the completion.",
        "'max_tokens' or 'max_completion_tokens' is too large: {reply}. This model's maximum "
        "context length is 8000 tokens and your request has 6000 input tokens.",
        "input length and `max_tokens` exceed context limit: 6000 + {reply} > 8000",
        "This model's maximum context length is 8000 tokens. However, you requested {total} tokens",
        "Requested token count exceeds the model's maximum context length",
    ],
)
async def test_max_tokens_is_lowered_when_only_the_reply_does_not_fit(message):
    def answer(body):
        reply = body["max_tokens"]
        refusal = message.format(reply=reply, total=6000 + reply)
        return error(400, refusal) if 6000 + reply > 8000 else says()

    mock = Mock(answer, max_model_len=8000)
    assert (await mock.ask(max_tokens=4000)).finish == "complete"
    assert len(mock.bodies) == 2


async def test_max_tokens_follows_the_servers_count_of_the_last_prompt():
    mock = Mock(lambda body: says(prompt=6000), max_model_len=8000)
    async with mock.running(max_tokens=4000) as model:
        await model.complete(prompt("a"))
        await model.complete(prompt("a", "b", "c"))
    assert 1900 < mock.bodies[1]["max_tokens"] <= 2000


async def test_a_model_whose_replies_are_limited():
    refusal = "max_tokens is too large: 16384. This model supports at most 4096 completion tokens"
    mock = Mock(lambda body: error(400, refusal) if body["max_tokens"] > 4096 else says())
    async with mock.running() as model:
        for _ in range(2):
            await model.complete(prompt())
    assert [body["max_tokens"] for body in mock.bodies] == [16384, 4096, 4096]


async def grow(model, turns, step, task=""):
    for turn in range(turns):
        await model.complete(prompt(task, *["x" * step] * (2 * turn)))


@pytest.mark.parametrize("jitter", [0, 37], ids=["stuck", "dropping whole messages"])
@pytest.mark.parametrize("step", [20, 2000])
async def test_a_small_window_that_cuts_silently_stops_the_run(jitter, step):
    def answer(body):
        tokens = size(body)
        return says(prompt=tokens if tokens < 4096 else 4096 - jitter * (len(mock.bodies) % 3))

    mock = Mock(answer, max_model_len=None)
    async with mock.running() as model:
        with pytest.raises(ServerError, match=r"about 4,0\d\d tokens.*OLLAMA_CONTEXT_LENGTH"):
            await grow(model, 20, step, "x" * 16_000)


async def test_a_large_window_that_cuts_silently_is_an_overflow():
    mock = Mock(lambda body: says(prompt=min(size(body), 32_768)))
    async with mock.running() as model:
        with pytest.raises(ContextOverflow):
            await grow(model, 20, 10_000)
        assert model.traits(CALLER).context_tokens == 32_768
    assert ["OLLAMA_CONTEXT_LENGTH" in note for note in mock.notes] == [True]


async def test_ollama_is_asked_for_its_window_once_the_model_is_loaded():
    def answer(body):
        mock.pages["/api/ps"] = {"models": [{"name": "mock", "context_length": 4096}]}
        return says(prompt=4096)

    mock = Mock(answer, owned_by="library", max_model_len=None)
    with pytest.raises(ServerError, match="OLLAMA_CONTEXT_LENGTH"):
        await mock.ask(prompt("x" * 20_000))


async def test_ollama_is_never_sent_more_than_fits():
    mock = Mock(owned_by="library", max_model_len=None)
    mock.pages["/api/ps"] = {"models": [{"name": "mock", "context_length": 32_768}]}
    with pytest.raises(ContextOverflow):
        await mock.ask(prompt("x" * 200_000))
    assert not mock.bodies


async def test_a_template_that_drops_reasoning_is_not_taken_for_truncation():
    counts = [3000, 9000, 3500, 3600]
    thought = Message(role="assistant", content="ok", reasoning="hm " * 6000)
    history = ["task", thought, "x" * 200, "ok", "x" * 200, "ok", "x" * 200]
    async with Mock(lambda body: says(prompt=counts.pop(0))).running() as model:
        for length in (1, 3, 5, 7):
            await model.complete(prompt(*history[:length]))
    assert not counts


@pytest.mark.parametrize("count", [10, 2000, 50_000])
async def test_a_constant_count_that_is_no_window_is_not_taken_for_truncation(count):
    mock = Mock(lambda body: says(prompt=count))
    async with mock.running() as model:
        await grow(model, 5, 2000)
    assert len(mock.bodies) == 5


async def test_a_small_ollama_window_is_used_only_when_the_user_has_chosen_it():
    mock = Mock(owned_by="library", max_model_len=None)
    mock.pages["/api/ps"] = {"models": [{"name": "mock", "context_length": 4096}]}
    with pytest.raises(ServerError, match="OLLAMA_CONTEXT_LENGTH"):
        await mock.ask(prompt("x" * 20_000))
    with pytest.raises(ContextOverflow):
        await mock.ask(prompt("x" * 20_000), context_tokens=4096)
