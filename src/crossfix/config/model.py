"""Which model answers, and how it is asked. Keys are named by their variable, never held."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
)

from crossfix.config.section import Incidental, Section
from crossfix.core.messages import Role

LOCAL = "local:"
"""Begins the name of a model that crossfix serves itself."""
_URL_SHAPE = "a base URL looks like http://127.0.0.1:8000/v1"


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        # Its own text quotes the URL, which may hold a password.
        raise ValueError(_URL_SHAPE) from None
    if "@" in url or parts.query or parts.fragment:
        raise ValueError(
            "a base URL is saved with the run, so it takes no password or query; "
            "put the key in CROSSFIX_API_KEY, or see model.header_env"
        )
    if not sound:
        raise ValueError(_URL_SHAPE)
    return url.rstrip("/").removesuffix("/chat/completions")


def _checked_urls(urls: object) -> object:
    if isinstance(urls, list | tuple):
        urls = ",".join(map(str, urls))
    if not isinstance(urls, str):
        return urls
    return ",".join(map(_checked_url, urls.replace(",", " ").split())) or None


def _anchored(path: str) -> str:
    """A run may be resumed from another folder."""
    return str(Path(path).absolute()) if path and os.access(path, os.F_OK) else path


def _anchored_name(name: str) -> str:
    return LOCAL + _anchored(name.removeprefix(LOCAL)) if name.startswith(LOCAL) else name


Name = Annotated[str, AfterValidator(_anchored_name)]
Urls = Annotated[str | None, BeforeValidator(_checked_urls)]
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class Prices(Section):
    """US dollars per million tokens."""

    prompt: NonNegativeFloat
    completion: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelChoice(Section):
    """What a route may change. Unset values come from the server or the model's profile."""

    name: Name | None = Field(None, description="As the server knows it, or local:REPO_OR_FILE.")
    base_url: Incidental[Urls] = Field(
        None, description="One server, or several with commas between."
    )
    api: Incidental[Literal["openai", "anthropic"] | None] = Field(
        None, description="Unset: by the host."
    )
    api_key_env: Incidental[Variable | None] = Field(
        None, description="The variable that holds the key."
    )
    header_env: Incidental[dict[str, Variable] | None] = Field(
        None, description="Header -> its variable."
    )
    profile: str | None = Field(None, description="Unset: chosen by the model's name.")
    context_tokens: int | None = Field(None, ge=512, description="Unset: ask the server.")
    max_tokens: PositiveInt | None = Field(None, description="The most that one reply may take.")
    thinking_tokens: NonNegativeInt | None = Field(
        None, description="After these the model must answer. Unset: half of max_tokens."
    )
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(None, gt=0, le=1)
    extra_body: dict[str, Any] | None = Field(None, description="Added to every request.")
    prices: Incidental[Prices | None] = None

    def thinking_budget(self, max_tokens: int) -> int:
        """It always leaves some of the reply for the answer."""
        if self.thinking_tokens is None:
            return max_tokens // 2
        return min(self.thinking_tokens, max_tokens * 7 // 8)

    @property
    def sampling(self) -> dict[str, float]:
        chosen = {"temperature": self.temperature, "top_p": self.top_p}
        return {key: value for key, value in chosen.items() if value is not None}


class Route(ModelChoice):
    """Other settings for the calls that meet all its conditions."""

    phase: str | None = None
    role: Role | None = None
    candidate: NonNegativeInt | None = None


class ServeConfig(Section):
    """For a model that crossfix serves itself."""

    engine: Literal["llama.cpp", "vllm", "transformers"] | None = None
    slots: Incidental[PositiveInt | None] = Field(None, description="Requests served at once.")
    tensor_parallel: Incidental[PositiveInt | None] = Field(None, description="GPUs; unset: all.")
    adapters: dict[str, Annotated[str, AfterValidator(_anchored)]] = Field(
        {}, description="LoRA adapters: name -> path."
    )
    args: tuple[str, ...] = Field((), description="Further arguments for the engine.")
    start_timeout: Incidental[float] = Field(1800, gt=0, description="Seconds to become healthy.")


class ModelConfig(ModelChoice):
    timeout: Incidental[float] = Field(
        900, gt=0, description="Seconds without a token that count as a stall."
    )
    patience: Incidental[NonNegativeFloat] = Field(
        300, description="Seconds to wait for a lost server."
    )
    routes: tuple[Route, ...] = Field((), description="The first that matches a call applies.")
    serve: ServeConfig = ServeConfig()
