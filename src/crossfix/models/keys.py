"""Which key goes to which server. A provider's key goes to that provider alone."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from crossfix.config.model import ModelConfig
from crossfix.core.errors import InputError

OWN_VARIABLE = "CROSSFIX_API_KEY"
_PROVIDERS = {
    "https://api.openai.com": "OPENAI",
    "https://api.anthropic.com": "ANTHROPIC",
    "https://openrouter.ai": "OPENROUTER",
}


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


def _provider_variable(urls: list[str]) -> str | None:
    origins = set(map(origin, urls))
    for home, provider in _PROVIDERS.items():
        # Whoever sets OPENAI_BASE_URL has said that OPENAI_API_KEY is for that server.
        paired = os.environ.get(f"{provider}_BASE_URL", "")
        if origins == {origin(paired) if paired else home}:
            return f"{provider}_API_KEY"
    return None


def _read(variable: str, *, required: bool) -> str:
    value = os.environ.get(variable, "").strip()
    if required and not value:
        raise InputError(f"the model's settings name the variable {variable}, which is not set")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no HTTP header may")
    return value


@dataclass(frozen=True)
class Credentials:
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    variable: str | None = None
    """Where the key was looked for."""

    @classmethod
    def find(cls, config: ModelConfig, *, main: bool) -> Self:
        """CROSSFIX_API_KEY is for the `main` model's servers, not for a route's."""
        provider = _provider_variable((config.base_url or "").split(","))
        choices = [name for name in (config.api_key_env, provider, main and OWN_VARIABLE) if name]
        usable = [name for name in choices if name == config.api_key_env or os.environ.get(name)]
        variable = next(iter(usable + choices), None)
        key = _read(variable, required=bool(config.api_key_env)) if variable else ""
        named = config.header_env or {}
        return cls(
            key, {name.lower(): _read(named[name], required=True) for name in named}, variable
        )

    @property
    def remedy(self) -> str:
        if self.key:
            return f"check the key in {self.variable}"
        hint = "name its variable with --set model.api_key_env=NAME"
        if self.variable:
            return f"no key was sent: set {self.variable}, or {hint}"
        return "no key was sent: give the route an api_key_env"

    def scrub(self, text: str) -> str:
        for secret in (self.key, *(value.split()[-1] for value in self.headers.values())):
            # Placeholders such as "x" or "EMPTY" are no secret, and would garble the text.
            if len(secret) > 5:
                text = text.replace(secret, "[key]")
        return text
