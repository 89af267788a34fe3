"""Choosing weights and flags, and the life of an engine's process. The engines here are fakes."""

import asyncio
import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiohttp import web

from crossfix.config.model import ModelConfig
from crossfix.core.errors import InputError, ServerError
from crossfix.models import open_model, serving
from crossfix.models.serving import sizing
from crossfix.models.serving.machine import GIB, Machine, inspect_machine
from crossfix.models.serving.sizing import Footprint, choose_embedded, size_for
from crossfix.models.serving.weights import find_weights
from tests.models.mock import Mock, prompt

ENGINE = f"""#!{sys.executable}
import json, os, subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

if "--crash" in sys.argv:
    sys.exit("error: out of device memory")
worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
keys = [os.environ.get(name) for name in ("LLAMA_API_KEY", "VLLM_API_KEY")]
with open(os.environ["ENGINE_RECORD"], "w") as record:
    json.dump(dict(argv=sys.argv, pids=[os.getpid(), worker.pid], keys=keys), record)

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{{}}")

HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Handler).serve_forever()
"""
QWEN_27B = {
    "block_count": 64,
    "context_length": 262_144,
    "attention.head_count": 24,
    "attention.head_count_kv": 4,
    "attention.key_length": 256,
    "full_attention_interval": 4,
}


def write_gguf(path):
    entries = [(f"qwen35.{key}".encode(), value) for key, value in QWEN_27B.items()]
    body = [struct.pack(f"<Q{len(key)}sII", len(key), key, 4, value) for key, value in entries]
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, 0, len(entries)) + b"".join(body))
    return path


def folder_of(path, *names):
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text("{}")
    return path


def program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """Puts fake engines on PATH. Returns what the one that started recorded."""
    for name in ("llama-server", "vllm"):
        program(tmp_path, name, ENGINE)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ENGINE_RECORD", str(tmp_path / "record.json"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: json.loads((tmp_path / "record.json").read_text())


async def all_end(pids):
    async with asyncio.timeout(60):
        for pid in pids:
            try:
                while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    await asyncio.sleep(0.02)
            except psutil.NoSuchProcess:
                continue


@pytest.mark.parametrize(
    ("machine", "model"),
    [
        (Machine(64 * GIB, 8, (24 * GIB,)), "Qwen3.6-27B"),
        (Machine(36 * GIB, 8, unified=True), "Qwen3.6-27B"),
        (Machine(32 * GIB, 8, (12 * GIB,)), "Qwen3.5-9B"),
        (Machine(64 * GIB, 8, (2 * GIB,)), "Qwen3.6-35B-A3B"),
        (Machine(16 * GIB, 8), "Qwen3.5-9B"),
        (Machine(8 * GIB, 4), "Qwen3.5-4B"),
    ],
)
def test_the_embedded_model_suits_the_machine(machine, model):
    assert model in choose_embedded(machine)[0]


def test_a_machine_that_is_too_small():
    with pytest.raises(InputError, match=r"4 GiB.*--base-url"):
        choose_embedded(Machine(4 * GIB, 2))


@pytest.mark.parametrize(("gpus", "slots"), [((24,), 1), ((48,), 7), ((80, 80), 8), ((), 1)])
def test_context_and_slots_fit_the_memory(gpus, slots):
    model = Footprint(16_800_000_000, 64 << 10, 262_144)
    machine = Machine(64 * GIB, 8, tuple(size * GIB for size in gpus))
    size = size_for(model, machine, None, 8)
    assert size.slots == slots
    assert size.context_tokens >= 65_536
    needed = model.weights + size.slots * size.context_tokens * model.per_token
    assert needed < (machine.gpu_budget or machine.cpu_budget) - GIB


def test_only_visible_gpus_count(tmp_path, monkeypatch):
    program(tmp_path, "nvidia-smi", "#!/bin/sh\necho '0, GPU-a, 1024'; echo '1, GPU-b, 2048'")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert inspect_machine().gpus == (2 * GIB,)


def test_a_gguf_header_tells_the_cache_size(tmp_path):
    path = write_gguf(tmp_path / "a.gguf")
    assert sizing.footprint(path).per_token == 64 << 10
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="GGUF format"):
            sizing.footprint(path)


@pytest.mark.parametrize(
    ("suffix", "first"),
    [
        ("", "m-UD-Q4_K_M.gguf"),
        (":q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf"),
        (":m-Q2.gguf", "m-Q2.gguf"),
    ],
)
async def test_cached_weights_need_no_network(tmp_path, monkeypatch, suffix, first):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", tmp_path)
    monkeypatch.setattr("huggingface_hub.model_info", None)
    home = folder_of(tmp_path / "models--a--b", "refs/main")
    parts = [f"Q8_0/m-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    folder_of(home / "snapshots/{}", "mmproj-Q8_0.gguf", "m-Q2.gguf", "m-UD-Q4_K_M.gguf", *parts)
    assert await (await find_weights(f"a/b{suffix}")).fetch(print) == home / "snapshots/{}" / first


@pytest.mark.parametrize("name", ["missing.gguf", "models/missing.gguf", "/no/such/folder", "."])
async def test_weights_that_are_not_there(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=name):
        await find_weights(name)


def test_a_mistyped_profile_fails_before_the_weights_are_looked_for(crossfix):
    done = crossfix("serve", "missing.gguf", "--port", 0, "--profile", "qwen33")
    assert done.returncode == 2
    assert "no model profile 'qwen33'" in done.stderr


async def test_a_refused_download_says_what_it_was_and_how_to_name_a_server(tmp_path):
    async with Mock() as hub:
        for size in ("3.6-27B", "3.6-35B-A3B", "3.5-9B", "3.5-4B"):
            hub.pages[f"/api/models/unsloth/Qwen{size}-GGUF"] = lambda: web.Response(status=403)
        env = os.environ | {"HF_ENDPOINT": hub.url.removesuffix("/v1"), "HF_HOME": str(tmp_path)}
        command = [sys.executable, "-m", "crossfix", "serve", "--port", "0"]
        done = await asyncio.to_thread(
            subprocess.run, command, env=env, capture_output=True, text=True
        )
    announcement, refusal = done.stderr.splitlines()
    assert "Qwen3." in announcement
    assert " GB)" in announcement
    assert "HTTP 403" in refusal
    assert "--base-url URL" in refusal
    assert done.returncode == 3


async def test_a_private_server_has_a_key_and_ends_with_the_run(engine, tmp_path):
    config = ModelConfig(name=f"local:{write_gguf(tmp_path / 'a.gguf')}", context_tokens=8192)
    async with open_model(config, print, candidates=4) as model:
        assert model.most_candidates >= 1
        assert engine()["keys"][0] not in " ".join(engine()["argv"])
    await all_end(engine()["pids"])


async def test_no_one_waits_for_a_server_of_ours_that_died(engine, tmp_path):
    config = ModelConfig(name=f"local:{write_gguf(tmp_path / 'a.gguf')}", patience=1e6)
    async with open_model(config, print) as model:
        os.kill(engine()["pids"][0], signal.SIGKILL)
        await all_end(engine()["pids"])
        with pytest.raises(ServerError, match="lack of memory"):
            await model.complete(prompt())


async def test_an_engine_that_cannot_start(engine, tmp_path):
    name = f"local:{write_gguf(tmp_path / 'a.gguf')}"
    with pytest.raises(ServerError, match=r"status 1: error: out of device memory \(see /"):
        async with open_model(ModelConfig(name=name, serve={"args": ["--crash"]}), print):
            pass


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
async def test_the_engine_and_its_workers_die_with_crossfix(engine, tmp_path, death):
    weights, ready = write_gguf(tmp_path / "a.gguf"), tmp_path / "ready"
    arguments = ["serve", weights, "--port", "0", "--ready-file", ready, "--", "--extra"]
    with subprocess.Popen(
        [sys.executable, "-m", "crossfix", *arguments], stdout=subprocess.PIPE, text=True
    ) as serve:
        assert serve.stdout.readline() == ready.read_text()
        serve.send_signal(death)
    assert serve.returncode == (-death if death == signal.SIGKILL else 0)
    assert engine()["argv"][-1] == "--extra"
    await all_end(engine()["pids"])


async def test_a_port_in_use_is_not_taken_for_our_server():
    async with Mock() as other:
        with pytest.raises(InputError, match="already in use"):
            async with serving.serve(ModelConfig(), "a.gguf", 1, print, port=other.port):
                pass


async def test_vllm_gets_the_flags_of_the_profile_the_gpus_and_the_adapters(
    engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(serving, "inspect_machine", lambda: Machine(GIB, 8, (GIB,) * 6))
    monkeypatch.setattr(serving.engines, "_find_vllm", lambda: tmp_path / "vllm")
    weights = folder_of(tmp_path / "Qwen3.5-27B", "config.json", "model.safetensors")
    Path(folder_of(tmp_path / "lora", "x"), "adapter_config.json").write_text('{"r": 48}')
    config = ModelConfig(
        name=f"local:{weights}",
        serve={"adapters": {"tuned": str(tmp_path / "lora")}},
        routes=[{"phase": "fix", "name": "tuned"}],
    )
    async with open_model(config, print) as model:
        traits = model.traits(prompt().caller)
    assert (traits.name, traits.action_format) == ("tuned", "native")
    line = " ".join(engine()["argv"])
    for flags in (
        f"serve {weights} --served-model-name Qwen3.5-27B --tensor-parallel-size 4",
        "--tool-call-parser qwen3_coder --reasoning-parser qwen3",
        "--enable-prefix-caching --enable-prompt-tokens-details --enable-auto-tool-choice",
        f"--enable-lora --max-lora-rank 64 --max-loras 1 --lora-modules tuned={tmp_path}/lora",
        "--host 127.0.0.1",
    ):
        assert flags in line
