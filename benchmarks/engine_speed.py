"""Tokens a second of the engine that crossfix serves with, beside other builds, on one GGUF file.

    python -m benchmarks.engine_speed MODEL.gguf [--llama-server PROGRAM]... [--ollama PROGRAM]

Each is timed from outside, in turns, and its best round counts. Run it on a quiet machine.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from crossfix.config.model import ModelConfig
from crossfix.models.serving import run_engine, serve

TARGET, CONTEXT, WRITTEN = 0.9, 4096, 64
CODE = "".join(f"def scale_{n}(x):\n    return x * {n} + {n % 7}\n" for n in range(24))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(url, text, max_tokens):
    body = {"model": "m", "max_tokens": max_tokens, "temperature": 0}
    body["messages"] = [{"role": role, "content": text[role]} for role in ("system", "user")]
    headers = {"content-type": "application/json"}
    request = Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
    started = time.perf_counter()
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)["usage"], time.perf_counter() - started


def measure(url, round_):
    # The number comes first, so that nothing is cached; the second request finds it all cached.
    text = {"system": f"{round_} is the round.", "user": f"{CODE}\nCopy all of this code."}
    usage, reading = ask(url, text, 1)
    written, writing = ask(url, text, WRITTEN)
    return usage["prompt_tokens"] / reading, written["completion_tokens"] / writing


async def start(stack, command, env, health):
    process = await stack.enter_async_context(run_engine(list(map(str, command)), env, None))
    await process.wait_until_healthy(health, 600, print)


async def llama_server(stack, program, weights):
    root = f"http://127.0.0.1:{(port := free_port())}"
    command = [program, "--model", weights, "--ctx-size", CONTEXT, "--parallel", 1, "--port", port]
    await start(stack, command, {}, f"{root}/health")
    return f"{root}/v1"


async def ollama(stack, program, weights):
    home, address = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{address}", "OLLAMA_NO_CLOUD": "1"}
    env |= {"OLLAMA_CONTEXT_LENGTH": str(CONTEXT), "OLLAMA_KEEP_ALIVE": "-1"}
    await start(stack, [program, "serve"], env, f"http://127.0.0.1:{address}/")
    (home / "Modelfile").write_text(f"FROM {weights}\n")
    create = [program, "create", "m", "-f", home / "Modelfile"]
    subprocess.run(create, env=os.environ | env, check=True, capture_output=True)
    return f"http://127.0.0.1:{address}/v1"


async def main(options):
    weights = options.weights.absolute()
    async with AsyncExitStack() as stack:
        own = serve(ModelConfig(context_tokens=CONTEXT), str(weights), 1, print, key="")
        urls = {"crossfix": (await stack.enter_async_context(own)).url}
        for program in options.llama_server:
            urls[program] = await llama_server(stack, program, weights)
        if options.ollama:
            urls[options.ollama] = await ollama(stack, options.ollama, weights)
        rounds = {name: [] for name in urls}
        for url in urls.values():
            ask(url, {"system": "Load.", "user": "Hello."}, 1)
        for round_ in range(options.rounds):
            for name, url in urls.items():
                rounds[name].append(measure(url, round_))
    best = {name: list(map(max, zip(*each, strict=True))) for name, each in rounds.items()}
    for name, (reading, writing) in best.items():
        print(f"reads {reading:7.1f}  writes {writing:6.1f}  {name}")
    ours = best.pop("crossfix")
    ratios = [ours[n] / max(speeds[n] for speeds in best.values()) for n in (0, 1)]
    print(
        f"Of the fastest other: reading {ratios[0]:.2f}, writing {ratios[1]:.2f}; target {TARGET}"
    )
    return min(ratios) < TARGET


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--llama-server", action="append", default=[], metavar="PROGRAM")
    parser.add_argument("--ollama", metavar="PROGRAM")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not (arguments.llama_server or arguments.ollama):
        parser.error("name a build to compare with")
    sys.exit(asyncio.run(main(arguments)))
