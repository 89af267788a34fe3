"""The client against real engines, serving SmolLM2. crossfix fetches llama.cpp itself."""

import os

import pytest

from crossfix.actions import FORMATS, Action
from crossfix.config.model import ModelConfig
from crossfix.core.errors import ContextOverflow
from crossfix.models import open_model
from crossfix.models.serving import llama
from crossfix.models.serving.machine import cpu_flags, inspect_machine
from tests import needs
from tests.models import smollm
from tests.models.mock import prompt

pytestmark = needs.heavy("SmolLM2's weights")
CAPITAL = "What is the capital of France? Answer in one word."


async def test_llama_cpp_reports_its_window_caches_and_enforces_each_grammar():
    config = ModelConfig(name=f"local:{smollm.as_gguf()}", context_tokens=1024, temperature=0)
    async with open_model(config, print) as model:
        assert model.default.served.context_tokens == 1024
        first, again = [await model.complete(prompt(CAPITAL)) for _ in range(2)]
        assert "Paris" in first.message.content
        assert again.usage.cached_tokens >= again.usage.prompt_tokens - 1
        with pytest.raises(ContextOverflow):
            await model.complete(prompt("word " * 2000))
        for format in (each for each in FORMATS.values() if each.constraint):
            shown = [("Say pwd.", "pwd"), ("Say date.", "date")]
            examples = [m for ask, command in shown for m in (ask, format.render("", command))]
            reply = await model.complete(prompt(*examples, "Say ls.", constraint=format.constraint))
            assert isinstance(format.parse(reply), Action), reply


@pytest.mark.skipif(
    not (os.environ.get(llama.SOURCE_VARIABLE) and "avx2" in cpu_flags()),
    reason=f"needs AVX2, and ggml's source in {llama.SOURCE_VARIABLE}",
)
async def test_the_fetched_engine_uses_the_processor(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    machine = inspect_machine()
    found = await llama.find_llama_cpp(machine, print)
    plain = await llama._inspect(found.program.parents[2] / "bin/llama-server")
    assert await llama._unfit(found, machine) is None
    assert machine.gpus or "AVX2" in await llama._unfit(plain, machine)


def write_adapter(folder):
    """Its weights are noise, so that a model which uses it is told from one that does not."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(smollm.REPOSITORY)
    noise = LoraConfig(lora_alpha=2000, target_modules=["v_proj"], init_lora_weights=False)
    get_peft_model(base, noise).save_pretrained(folder)


@needs.package("torch", "transformers", "peft")
async def test_transformers_serves_a_model_and_its_adapter_and_samples(tmp_path):
    write_adapter(tmp_path)
    config = ModelConfig(
        name=f"local:{smollm.REPOSITORY}",
        context_tokens=1024,
        max_tokens=12,
        temperature=0,
        serve={"engine": "transformers", "adapters": {"noise": str(tmp_path)}},
        routes=[{"phase": "noisy", "name": "noise"}, {"phase": "hot", "temperature": 1.5}],
    )
    async with open_model(config, print) as model:

        async def answer(text, **caller):
            return (await model.complete(prompt(text, **caller))).message.content

        assert "Paris" in await answer(CAPITAL)
        assert "Paris" not in await answer(CAPITAL, phase="noisy")
        assert len({await answer("Tell a tale.", phase="hot", candidate=n) for n in (1, 2)}) == 2
        with pytest.raises(ContextOverflow):
            await answer("word " * 2000)
