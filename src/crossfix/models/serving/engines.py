"""The command line of each engine."""

import json
import re
import shutil
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crossfix.config.model import ModelConfig, ServeConfig
from crossfix.core import programs
from crossfix.core.errors import InputError, MissingExtra
from crossfix.core.text import counted
from crossfix.models.http import is_loopback
from crossfix.models.profiles import find_profile
from crossfix.models.serving import gguf
from crossfix.models.serving.machine import Machine
from crossfix.models.serving.sizing import size_for

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_TRANSFORMERS_CONTEXT = 32_768
Notify = Callable[[str], None]


@dataclass(frozen=True)
class Order:
    """What is to be served."""

    config: ModelConfig
    name: str
    path: Path
    machine: Machine
    candidates: int
    host: str
    key: str
    scratch: Path


@dataclass(frozen=True)
class EngineCommand:
    summary: str
    command: list[str]
    """Without the host and port, which all engines take alike."""
    env: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None
    context_tokens: int | None = None
    most_candidates: int | None = None


async def llama_cpp(order: Order, notify: Notify) -> EngineCommand:
    machine, chosen = order.machine, order.config.serve.slots
    model = gguf.footprint(order.path)
    size = size_for(model, machine, order.config.context_tokens, chosen or order.candidates)
    slots = chosen or size.slots
    spec = None if machine.unified else f"llama.cpp * {'cuda' if machine.gpus else 'cpu'}*"

    def announce(text: str) -> None:
        notify(f"{text} ({'several GB with CUDA' if machine.gpus else 'under 1 GB'} on disk)")

    program = await programs.find("llama-server", spec=spec, notify=announce)
    options = {
        "--model": order.path,
        "--alias": order.name,
        "--parallel": slots,
        # The slots divide this among them.
        "--ctx-size": size.context_tokens * slots,
        # With every core taken, one test run slows each token several times over.
        "--threads": max(machine.cores - 1, 1),
    }
    return EngineCommand(
        f"llama.cpp with {counted(slots, 'slot')} of {size.context_tokens:,} tokens",
        [str(program), *_flat(options), "--jinja", "--no-context-shift", "--no-slots"],
        {"LLAMA_API_KEY": order.key} if order.key else {},
        most_candidates=max(size.most_candidates, slots),
    )


async def vllm(order: Order, notify: Notify) -> EngineCommand:
    config, adapters = order.config, _adapters(order.config.serve)
    flags = find_profile(order.name, config.profile).vllm
    # Attention heads must divide evenly among the GPUs.
    gpus = config.serve.tensor_parallel or 1 << max(len(order.machine.gpus).bit_length() - 1, 0)
    options: dict[str, object] = {
        "--served-model-name": order.name,
        "--tensor-parallel-size": gpus,
        "--max-model-len": config.context_tokens or "auto",
    }
    if config.serve.slots:
        options["--max-num-seqs"] = config.serve.slots
    command = [str(_find_vllm()), "serve", str(order.path), *_flat(options), *flags]
    command += ["--enable-prefix-caching", "--enable-prompt-tokens-details"]
    if "--tool-call-parser" in flags:
        command.append("--enable-auto-tool-choice")
    if adapters:
        rank = max(
            _read_json(path / "adapter_config.json").get("r", 8) for path in adapters.values()
        )
        rank = next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
        command += [
            "--enable-lora",
            *_flat({"--max-lora-rank": rank, "--max-loras": len(adapters)}),
        ]
        command += ["--lora-modules", *(f"{name}={path}" for name, path in adapters.items())]
    env = {"VLLM_API_KEY": order.key} if order.key else {}
    return EngineCommand(f"vLLM on {counted(gpus, 'GPU')}", command, env)


async def transformers(order: Order, notify: Notify) -> EngineCommand:
    if order.key and not is_loopback(order.host):
        raise InputError("`transformers serve` checks no key: leave out --host, or use vLLM")
    adapters = _adapters(order.config.serve)
    # It knows a model only by its path, so each name becomes a path under its working folder.
    _stage(order.scratch / order.name, order.path)
    for name, adapter in adapters.items():
        _stage(order.scratch / name, order.path, adapter)
    described = _read_json(order.path / "config.json")
    trained = described.get("text_config", described).get("max_position_embeddings")
    context = order.config.context_tokens or _TRANSFORMERS_CONTEXT
    context = min(context, trained or context)
    command = [sys.executable, "-P", "-m", "transformers.cli.transformers", "serve"]
    command += ["--model-timeout", "-1"] if adapters else [order.name]
    command += ["--max-model-len", str(context)]
    env = {"HF_HUB_OFFLINE": "1"}
    if not order.machine.gpu_budget:
        # Most CPUs only emulate the 16-bit floats in which weights come.
        small = sum(file.stat().st_size for file in order.path.glob("*.safetensors"))
        command += ["--dtype", "float32"] if 3 * small < order.machine.cpu_budget else []
        env["OMP_NUM_THREADS"] = str(max(order.machine.cores - 1, 1))
    summary = f"transformers serve with {context:,} tokens"
    return EngineCommand(
        summary, command, env, order.scratch, context, order.config.serve.slots or 1
    )


def _stage(folder: Path, weights: Path, adapter: Path | None = None) -> None:
    folder.mkdir(parents=True)
    for file in (*weights.iterdir(), *(adapter.glob("adapter_*") if adapter else ())):
        if file.name != "generation_config.json":
            (folder / file.name).symlink_to(file)
    # Otherwise it ignores the temperature, and every candidate is the same.
    generation = weights / "generation_config.json"
    described = _read_json(weights / "config.json")
    settings = {key: described[key] for key in described if key.endswith("os_token_id")}
    settings |= _read_json(generation) if generation.exists() else {}
    (folder / generation.name).write_text(json.dumps(settings | {"do_sample": True}))


def _flat(options: dict[str, object]) -> list[str]:
    return [str(part) for option in options.items() for part in option]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a JSON object") from None


def _adapters(config: ServeConfig) -> dict[str, Path]:
    adapters = {name: Path(path).expanduser().absolute() for name, path in config.adapters.items()}
    for name, path in adapters.items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"an adapter's name has letters, digits and ._- only, unlike {name!r}")
        if not (path / "adapter_config.json").is_file():
            raise InputError(f"{path} is no LoRA adapter: it has no adapter_config.json")
    return adapters


def _find_vllm() -> str | None:
    return shutil.which("vllm", path=Path(sys.executable).parent) or shutil.which("vllm")


def choose_engine(
    config: ServeConfig, is_gguf: bool
) -> Callable[[Order, Notify], Awaitable[EngineCommand]]:
    """Called before the download, so that none is wasted on weights that cannot be served."""
    name = config.engine or ("llama.cpp" if is_gguf else "vllm" if _find_vllm() else "transformers")
    if is_gguf != (name == "llama.cpp"):
        raise InputError(
            f"{name} cannot serve these weights: GGUF, and only GGUF, is for llama.cpp"
        )
    if name == "llama.cpp":
        if config.adapters:
            raise InputError("adapters need the base model's safetensors weights, not GGUF")
        return llama_cpp
    _adapters(config)
    if name == "vllm":
        if not _find_vllm():
            raise InputError("vLLM is not installed: run `pip install vllm`")
        return vllm
    if not all(map(find_spec, ("torch", "transformers", "fastapi", "uvicorn"))):
        raise MissingExtra("train", "without vLLM, serving weights that are not GGUF")
    return transformers
