"""Asks the named server what it is, which models it has, and how long their context is."""

from dataclasses import dataclass
from typing import Any

from crossfix.core.errors import InputError, ServerError
from crossfix.core.text import some
from crossfix.models.base import Caller
from crossfix.models.http import Failure
from crossfix.models.servers import Outage, Servers, origin

_HOSTS = {"https://api.openai.com": "openai", "https://openrouter.ai": "openrouter"}
_OWNERS = {
    "vllm": "vllm",
    "sglang": "sglang",
    "llamacpp": "llama.cpp",
    "library": "ollama",
    "organization_owner": "lmstudio",
}
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_input_tokens")


@dataclass(frozen=True)
class Served:
    """What a server says of itself and of the model."""

    name: str
    kind: str = "unknown"
    context_tokens: int | None = None
    weights: str = ""
    """What an alias or adapter stands for, if the server says."""
    listed: tuple[str, ...] = ()
    adaptive_thinking: bool = False
    slots: int | None = None
    parameters: int | None = None


def _entries(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _tokens(value: Any, *path: str) -> int | None:
    value = _dig(value, *path)
    return value if isinstance(value, int) and value > 0 else None


def _names(listing: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(entry["id"]) for entry in _entries(listing.get("data")) if "id" in entry)


async def explain_not_found(servers: Servers, url: str, listed: tuple[str, ...]) -> str:
    """The remedy for a wrong base URL or model name."""
    if listed:
        return f"the server has: {some(listed)}"
    if not url.endswith("/v1") and (names := _names(await servers.look_up(f"{url}/v1/models"))):
        return f"use --base-url {url}/v1, which has: {some(names)}"
    return "check --base-url, which usually ends in /v1"


async def _list_models(servers: Servers) -> tuple[str, dict[str, Any]]:
    caller = Caller(1, "", "planner")
    outage = Outage(servers, caller)
    while True:
        url = servers.home(caller)
        try:
            listing = await servers.get(f"{url}/models")
        except Failure as failure:
            if failure.kind != "refused" and failure.status in (None, 429, 502, 503, 504):
                await outage.wait(f"{url}/models", failure)
                continue
            # A gateway may list nothing, or keep its list from this key, and still answer.
            if servers.config.name:
                return url, {}
            problem = servers.describe(f"{url}/models", failure)
            if failure.status in (401, 403, 407):
                raise ServerError(problem) from None
            raise InputError(f"{problem}; {await explain_not_found(servers, url, ())}") from None
        outage.end()
        return url, listing


async def loaded_context(servers: Servers, url: str, kind: str, name: str) -> int | None:
    """The window of a running model, from the server's own API beside /v1."""
    root = url.removesuffix("/v1")
    if kind == "llama.cpp":
        props = await servers.look_up(f"{root}/props")
        return _tokens(props, "default_generation_settings", "n_ctx")
    if kind == "ollama":
        for model in _entries((await servers.look_up(f"{root}/api/ps")).get("models")):
            if model.get("name") in (name, f"{name}:latest"):
                return _tokens(model, "context_length")
    if kind == "lmstudio":
        for model in _entries((await servers.look_up(f"{root}/api/v1/models")).get("models")):
            for instance in _entries(model.get("loaded_instances")):
                if name in (model.get("key"), instance.get("id")):
                    return _tokens(instance, "config", "context_length")
    return None


async def discover(servers: Servers) -> Served:
    url, listing = await _list_models(servers)
    listed, name = _names(listing), servers.config.name
    if not name and len(listed) != 1:
        has = f"has {some(listed)}" if listed else "lists no model"
        raise InputError(f"{url} {has}: name one with --model")
    name = name or listed[0]
    entries = {str(entry.get("id")): entry for entry in _entries(listing.get("data"))}
    # Some servers answer to any name, so one that is not listed fails only when it is refused.
    only = entries[listed[0]] if len(listed) == 1 else {}
    entry = entries.get(name) or entries.get(f"{name}:latest") or only
    base = entries.get(str(entry.get("parent")), entry)
    kind = _HOSTS.get(origin(url)) or _OWNERS.get(str(entry.get("owned_by")), "unknown")
    if kind == "unknown" and _dig(entry, "status", "value") in ("loaded", "unloaded"):
        kind = "transformers"
    context = next(filter(None, (_tokens(base, field) for field in _CONTEXT_FIELDS)), None)
    if entry and not context:
        for guess in ("llama.cpp", "ollama", "lmstudio") if kind == "unknown" else (kind,):
            if context := await loaded_context(servers, url, guess, name):
                kind = guess
                break
    context = context or _tokens(entry, "meta", "n_ctx")
    weights = str(base.get("root") or base.get("id") or "")
    thinks = _dig(entry, "capabilities", "thinking", "types", "adaptive", "supported")
    props = await servers.look_up(f"{url.removesuffix('/v1')}/props") if kind == "llama.cpp" else {}
    slots, parameters = _tokens(props, "total_slots"), _tokens(entry, "meta", "n_params")
    return Served(name, kind, context, weights, listed, bool(thinks), slots, parameters)
