"""Sends each call to the model that its phase, role or candidate names."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from crossfix.config.model import LOCAL, ModelChoice, ModelConfig, Route
from crossfix.core.errors import InputError
from crossfix.core.messages import Reply
from crossfix.models.base import Caller, Request, Traits
from crossfix.models.client import ModelClient
from crossfix.models.http import Http
from crossfix.models.profiles import find_profile
from crossfix.models.servers import Credentials, Servers

_OF_THE_MODEL = ("profile", "context_tokens", "prices")
_OF_THE_SERVER = (
    "base_url",
    "name",
    "api",
    "api_key_env",
    "header_env",
    "extra_body",
    *_OF_THE_MODEL,
)


@dataclass
class Router:
    """The `Model` of a run: the first route that matches answers, else the default."""

    default: ModelClient
    routes: list[tuple[Route, ModelClient]]
    most_candidates: int | None = None

    def client(self, caller: Caller) -> ModelClient:
        for route, client in self.routes:
            if (
                route.phase in (None, caller.phase)
                and route.role in (None, caller.role)
                and route.candidate in (None, caller.candidate)
            ):
                return client
        return self.default

    def traits(self, caller: Caller) -> Traits:
        return self.client(caller).traits

    async def complete(self, request: Request) -> Reply:
        return await self.client(request.caller).complete(request)


class _Opener:
    def __init__(self, notify: Callable[[str], None], candidates: int, stack: AsyncExitStack):
        self.notify, self.candidates, self.stack = notify, candidates, stack
        self.most_candidates: int | None = None
        self.http = Http()
        stack.push_async_callback(self.http.aclose)

    async def open(self, config: ModelConfig, *, main: bool) -> ModelClient:
        name = config.name or LOCAL
        if not config.base_url and name.startswith(LOCAL):
            return await self._serve(config, name.removeprefix(LOCAL))
        if config.name and name.startswith(LOCAL):
            raise InputError(
                f"{name} is served by crossfix itself, but the server {config.base_url} is named "
                "too: leave out --base-url (or CROSSFIX_BASE_URL), or the local: prefix"
            )
        url = config.base_url or find_profile(name, config.profile).base_url
        if not url:
            raise InputError(
                f"no server is named for {name}: add --base-url URL, "
                f"or serve it here with --model {LOCAL}{name}"
            )
        config = config.model_copy(update={"base_url": url})
        credentials = Credentials.find(config, main=main)
        return await ModelClient.connect(Servers(config, credentials, self.http, self.notify))

    async def _serve(self, config: ModelConfig, weights: str) -> ModelClient:
        from crossfix.models.serving import serve

        own = await self.stack.enter_async_context(
            serve(config, weights, self.candidates, self.notify)
        )
        self.most_candidates = self.most_candidates or own.most_candidates
        context = own.context_tokens or config.context_tokens
        config = config.model_copy(
            update={"name": own.name, "base_url": own.url, "context_tokens": context}
        )
        servers = Servers(
            config, Credentials(own.key), self.http, self.notify, own.process.exit_reason
        )
        return await ModelClient.connect(servers)

    async def open_route(self, default: ModelClient, route: Route) -> ModelClient:
        """A key, a price or a window that belongs to one server or model stays with it."""
        base = default.servers
        values = {key: getattr(route, key) for key in ModelChoice.model_fields}
        given = {key: value for key, value in values.items() if value is not None}
        name = route.name or default.served.name
        if route.base_url not in (None, base.config.base_url) or name.startswith(LOCAL):
            config = base.config.model_copy(update=dict.fromkeys(_OF_THE_SERVER) | given)
            return await self.open(config, main=False)
        if name in base.config.serve.adapters:
            given = {"profile": default.profile.name} | given
        elif name != default.served.name:
            given = dict.fromkeys(_OF_THE_MODEL) | given
        config = base.config.model_copy(update={"name": name} | given)
        if route.api_key_env or route.header_env:
            return await self.open(config, main=True)
        servers = Servers(config, base.credentials, self.http, self.notify, base.exit_reason)
        return await ModelClient.connect(servers)


@asynccontextmanager
async def open_router(
    config: ModelConfig, notify: Callable[[str], None], candidates: int
) -> AsyncIterator[Router]:
    async with AsyncExitStack() as stack:
        opener = _Opener(notify, candidates, stack)
        default = await opener.open(config, main=True)
        routes = [(route, await opener.open_route(default, route)) for route in config.routes]
        yield Router(default, routes, opener.most_candidates)
