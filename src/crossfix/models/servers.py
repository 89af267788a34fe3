"""The servers of one model: which to ask, with which key, and how long to wait when one fails."""

import asyncio
import json
import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from crossfix.config.model import ModelConfig
from crossfix.core.errors import InputError, ServerError
from crossfix.core.text import elide
from crossfix.models.base import Caller
from crossfix.models.http import Failure, Http, Response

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
    """The key and headers for one model's servers. A provider's key goes to that provider alone."""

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


_FIRST_CONTACT_SECONDS = 2
_LOOKUP_SECONDS = 10
_SHUN_SECONDS = 30
_LONGEST_PAUSE = 10


class Servers:
    """The addresses that serve one model. Each request carries the key; no message shows it."""

    def __init__(
        self,
        config: ModelConfig,
        credentials: Credentials,
        http: Http,
        notify: Callable[[str], None],
        exit_reason: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`exit_reason` says why a server of our own has stopped, for which no one need wait."""
        self.urls = (config.base_url or "").split(",")
        self.config, self.credentials, self.notify = config, credentials, notify
        self.exit_reason = exit_reason
        self.reached = False
        self.waiting = False
        hosted = origin(self.urls[0]) == "https://api.anthropic.com"
        self.api = config.api or ("anthropic" if hosted else "openai")
        self._http = http
        self._homes: dict[object, str] = {}
        self._runs = {"": 0}
        self._failed_at: dict[str, float] = {}
        self._headers = {"content-type": "application/json", "user-agent": "crossfix"}
        if self.api == "anthropic":
            self._headers |= {"anthropic-version": "2023-06-01", "x-api-key": credentials.key}
        elif credentials.key:
            self._headers["authorization"] = f"Bearer {credentials.key}"
        self._headers |= credentials.headers

    def home(self, caller: Caller) -> str:
        """A candidate stays where its prefix is cached. Separate jobs spread out by number."""
        if caller.identity not in self._homes:
            lately = time.monotonic() - _SHUN_SECONDS
            sound = [url for url in self.urls if self._failed_at.get(url, lately) <= lately]
            choices = sound or [min(self.urls, key=self._failed_at.__getitem__)]
            offset = self._runs.setdefault(caller.run, len(self._runs) - 1)
            self._homes[caller.identity] = choices[(offset + caller.candidate - 1) % len(choices)]
        return self._homes[caller.identity]

    def leave(self, caller: Caller) -> None:
        self._failed_at[self.home(caller)] = time.monotonic()
        del self._homes[caller.identity]

    def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[Response]:
        return self._http.send(url, {**self._headers, **headers}, body, self.config.timeout)

    async def get(self, url: str) -> dict[str, Any]:
        """A JSON object; raises `Failure` for anything else."""
        async with self._http.send(url, self._headers, None, _LOOKUP_SECONDS) as response:
            self.reached = True
            if response.status != 200:
                raise await response.failure()
            text = await response.text()
        try:
            value = json.loads(text)
        except ValueError:
            raise Failure("refused", "the answer is not JSON") from None
        return value if isinstance(value, dict) else {"data": value}

    async def look_up(self, url: str) -> dict[str, Any]:
        """As `get`, for what a server need not have."""
        try:
            return await self.get(url)
        except Failure:
            return {}

    def describe(self, url: str, failure: Failure) -> str:
        said = elide(self.credentials.scrub(failure.message), 600)
        status = f"HTTP {failure.status}: " if failure.status else ""
        remedy = failure.remedy or (self.credentials.remedy if failure.status in (401, 403) else "")
        remedy = remedy and f" ({remedy})"
        return " ".join(f"{url}: {status}{said}{remedy}".split())


class Outage:
    """The failures of one call, from the first until a server answers or patience ends."""

    def __init__(self, servers: Servers, caller: Caller) -> None:
        self._servers, self._caller = servers, caller
        # With no server in sight, the wait for the first connection counts too.
        self._since = 0.0 if servers.reached else time.monotonic()
        self.failures = 0

    async def wait(self, url: str, failure: Failure) -> None:
        """Returns when it is time to try again, or raises `ServerError`."""
        servers = self._servers
        if stopped := servers.exit_reason():
            raise ServerError(stopped)
        self._since = self._since or time.monotonic()
        self.failures += 1
        servers.leave(self._caller)
        rounds, untried = divmod(self.failures, len(servers.urls))
        if untried:
            return
        patience = servers.config.patience
        if not servers.reached:
            patience = min(patience, _FIRST_CONTACT_SECONDS)
        left = self._since + patience - time.monotonic()
        problem = servers.describe(url, failure)
        if left <= 0 and not servers.reached:
            remedy = "" if failure.remedy else "; start the server, or correct --base-url"
            raise ServerError(f"cannot reach {problem}{remedy}")
        if left <= 0:
            raise ServerError(f"gave up after {patience:g} s (model.patience) on {problem}")
        if (failure.retry_after or 0) > patience:
            raise ServerError(f"{problem}; it asks for a wait of {failure.retry_after:.0f} s")
        pause = min(0.25 * 2 ** min(rounds - 1, 8), _LONGEST_PAUSE) * random.uniform(0.75, 1)
        pause = max(min(pause, left), failure.retry_after or 0)
        if servers.reached and not servers.waiting and (rounds > 1 or pause > 1):
            servers.waiting = True
            servers.notify(f"Waiting up to {patience:g} s (model.patience) for {problem}")
        await asyncio.sleep(pause)

    def end(self) -> None:
        if self.failures and self._servers.waiting:
            self._servers.waiting = False
            self._servers.notify("The model server answers again.")
