"""A model server of our own: the weights, the engine and its process."""

import asyncio
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from crossfix.config.model import ModelConfig
from crossfix.core.errors import InputError
from crossfix.models.profiles import find_profile
from crossfix.models.serving.engines import Order, choose_engine
from crossfix.models.serving.machine import inspect_machine
from crossfix.models.serving.process import EngineProcess, run_engine
from crossfix.models.serving.sizing import choose_embedded
from crossfix.models.serving.weights import find_weights

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class OwnServer:
    name: str
    url: str
    key: str
    context_tokens: int | None
    most_candidates: int | None
    process: EngineProcess


def _claim(host: str, port: int) -> int:
    """Fails on a port in use, whose server would otherwise pass our health check."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        problem = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}:{port}: {problem}") from None


def _url(host: str, port: int) -> str:
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serve(
    config: ModelConfig,
    weights_name: str,
    candidates: int,
    notify: Callable[[str], None],
    *,
    host: str = LOOPBACK,
    port: int = 0,
    key: str | None = None,
) -> AsyncIterator[OwnServer]:
    """Healthy on entry, and gone on leaving or when this process dies.

    An empty `weights_name` picks the best that fits. With no `key`, one is made up, which keeps
    other users of the machine out.
    """
    _claim(host, port)
    find_profile(weights_name, config.profile)  # A mistyped one fails before any download.
    machine = await asyncio.to_thread(inspect_machine)
    if not weights_name:
        weights_name, expected = choose_embedded(machine)
        notify(
            f"No model is named, so crossfix serves {weights_name} ({expected:g} GB), the best "
            f"that suits {machine}. To use a server of yours instead, pass --base-url URL."
        )
    weights = await find_weights(weights_name)
    engine = choose_engine(config.serve, weights.is_gguf)
    path = await weights.fetch(notify)
    key = secrets.token_urlsafe() if key is None else key
    with tempfile.TemporaryDirectory(prefix="crossfix-serve-") as scratch:
        order = Order(config, weights.name, path, machine, candidates, host, key, Path(scratch))
        launch = await engine(order, notify)
        port = _claim(host, port)
        notify(f"Starting {launch.summary} for {weights.name}")
        command = [*launch.command, "--host", host, "--port", str(port), *config.serve.args]
        probe = _url({"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host), port)
        async with run_engine(command, launch.env, launch.folder) as process:
            await process.wait_until_healthy(f"{probe}/health", config.serve.start_timeout, notify)
            url = f"{_url(host, port)}/v1"
            yield OwnServer(
                weights.name, url, key, launch.context_tokens, launch.most_candidates, process
            )
