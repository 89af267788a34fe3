import re

import pytest

from crossfix.actions import FORMATS
from crossfix.config.model import Prices
from crossfix.core.errors import InputError
from crossfix.models.profiles import find_profile, profiles

NAMES = {
    "Qwen/Qwen3.8-27B": "qwen3.8",
    "qwen3.6:27b": "qwen3.6",
    "unsloth/Qwen3.5-9B-GGUF": "qwen3.5",
    "Qwen/Qwen3-Coder-30B-A3B-Instruct": "qwen3-coder",
    "Qwen/Qwen3-4B-Instruct-2507": "qwen3-instruct",
    "qwen3_8b": "qwen3",
    "deepseek-ai/DeepSeek-R1-0528-Qwen3-8B": "deepseek-r1",
    "mistralai/Devstral-Small-2-24B-Instruct-2512": "devstral",
    "zai-org/GLM-5.1": "glm-5",
    "GLM-4.7-Flash": "glm-4.7",
    "z-ai/glm-4.6": "glm-4.5",
    "moonshotai/Kimi-K2.5": "kimi-k2-thinking",
    "moonshotai/Kimi-K2-Instruct": "kimi-k2",
    "deepseek-v4-flash": "deepseek-v4",
    "DeepSeek-V3.2": "deepseek-v3.2",
    "DeepSeek-V3.1": "deepseek-v3.1",
    "google/gemma-4-31B-it": "gemma-4",
    "thinkingmachines/Inkling-2-Mini": "inkling-2",
    "openai/gpt-oss-20b": "gpt-oss",
    "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "nemotron-3",
    "MiniMaxAI/MiniMax-M2.5": "minimax-m2",
    "CohereLabs/c4ai-command-a-03-2025": "command-a",
    "anthropic/claude-opus-5": "claude",
    "gpt-4.1": "gpt-4",
    "gpt-5.4": "gpt",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "smollm2",
    "HuggingFaceTB/SmolLM3-3B": "smollm3",
    "SmolLM2-1.7B-Q4_0": "generic",
    "my-local": "generic",
}


def test_every_profile_is_found_by_a_real_name():
    assert {name: find_profile(name).name for name in NAMES} == NAMES
    assert set(NAMES.values()) == set(profiles())


@pytest.mark.parametrize("profile", profiles().values(), ids=profiles())
def test_a_profile_is_sound(profile):
    assert profile.sources or profile.name == "generic"
    assert profile.action_format in FORMATS
    assert profile.sampling.get("temperature", 1) >= 0.6
    assert all(isinstance(flag, str) for flag in profile.vllm)
    assert all(re.compile(name) and Prices(**prices) for name, prices in profile.prices.items())
    if profile.action_format == "native" and not profile.base_url:
        assert "--tool-call-parser" in profile.vllm


def test_a_profile_can_be_chosen():
    assert find_profile("my-local", "qwen3.5").wrap_results
    with pytest.raises(InputError, match=r"choose from qwen3\.8"):
        find_profile("my-local", "qwen")
