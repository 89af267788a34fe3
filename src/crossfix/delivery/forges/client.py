"""The HTTP that both forges share: tokens, redirects, pages and rate limits."""

import re
import time
from asyncio import sleep
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from crossfix.core.errors import InputError
from crossfix.core.text import elide
from crossfix.delivery.forges.sites import Site

T = TypeVar("T")
ATTEMPTS = 4
LONGEST_WAIT = 300
MOST_PAGES = 100
COMMIT_ID = "^[0-9a-f]{40,64}$"


class Refused(InputError):
    """The forge answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ForgeClient:
    def __init__(self, site: Site, http: httpx2.AsyncClient, notify: Callable[[str], None]) -> None:
        self.site = site
        self._http = http
        self._notify = notify

    async def get(self, shape: type[T], path: str) -> T:
        return self._parse(shape, await self._send("GET", self.site.api + path))

    async def write(self, shape: type[T], method: str, path: str, body: Mapping[str, Any]) -> T:
        return self._parse(shape, await self._send(method, self.site.api + path, body))

    async def every(self, shape: type[list[T]], path: str, **query: str) -> list[T]:
        """The items of all pages."""
        items: list[T] = []
        url = httpx2.URL(self.site.api + path, params={**query, "per_page": 100})
        for _ in range(MOST_PAGES):
            response = await self._send("GET", str(url))
            items += self._parse(shape, response)
            # GitLab's Link names its own idea of its address, which is wrong behind some proxies.
            if page := response.headers.get("x-next-page"):
                url = response.url.copy_set_param("page", page)
            elif "next" in response.links:
                url = response.url.join(response.links["next"]["url"])
            else:
                return items
        raise InputError(f"{self.site.api}{path} has more than {MOST_PAGES} pages")

    async def _send(
        self, method: str, url: str, body: Mapping[str, Any] | None = None
    ) -> httpx2.Response:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                response = await self._http.request(method, url, json=body)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = str(error) or type(error).__name__
                raise InputError(f"cannot reach {self.site.api}: {cause}") from None
            if response.is_success:
                return response
            wait = _wait(response, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == ATTEMPTS:
                break
            self._notify(f"{self.site.host} answered {response.status_code}; waiting {wait:.0f} s")
            await sleep(wait)
        raise Refused(self._explain(response, wait), response.status_code)

    def _explain(self, response: httpx2.Response, wait: float | None) -> str:
        status = response.status_code
        said = f"{self.site.host} answered {status} for {response.url.path}: {_message(response)}"
        if wait is not None and status < 500:
            more = "" if self.site.token else f", or {self.site.token_advice}"
            return f"{said}; its rate limit is used up, so wait {wait / 60 + 1:.0f} min{more}"
        if status not in (401, 403, 404):
            return said
        if self.site.token:
            return f"{said}; check the address, and that the token is valid and has access"
        return f"{said}; if that needs a token, {self.site.token_advice}"

    def _parse(self, shape: type[T], response: httpx2.Response) -> T:
        try:
            return TypeAdapter(shape).validate_json(response.content)
        except ValidationError:
            raise InputError(
                f"{response.url} did not answer as {self.site.kind}'s API does; "
                "is it a sign-in page, or another kind of site?"
            ) from None


def _wait(response: httpx2.Response, attempt: int) -> float | None:
    """Seconds until a retry makes sense; None if it never will."""
    headers, status = response.headers, response.status_code
    if status in (502, 503, 504) and response.request.method == "GET":
        return attempt
    if status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining", "0") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 0) + 1
    # GitHub asks for a minute when it names no time.
    return 60 if status == 429 or "rate limit" in response.text.lower() else None


def _message(response: httpx2.Response) -> str:
    try:
        body = response.json()
        parts = [body.get(key) for key in ("message", "error_description", "errors")]
        text = " ".join(str(part) for part in parts if part)
    except (ValueError, AttributeError):
        text = ""
    return re.sub(r"\s+", " ", elide(text or response.reason_phrase, 400))


@asynccontextmanager
async def open_client(
    site: Site, token_header: tuple[str, str], notify: Callable[[str], None]
) -> AsyncIterator[ForgeClient]:
    home = httpx2.URL(site.api)
    name, prefix = token_header

    async def sign(request: httpx2.Request) -> None:
        """Runs for each hop, so that neither a redirect nor a page link takes the token away."""
        request.headers.pop(name, None)
        if site.token and (request.url.scheme, request.url.netloc) == (home.scheme, home.netloc):
            request.headers[name] = prefix + site.token

    async with httpx2.AsyncClient(
        headers={"User-Agent": "crossfix", "Accept": "application/json"},
        follow_redirects=True,
        timeout=30,
        event_hooks={"request": [sign]},
    ) as http:
        yield ForgeClient(site, http, notify)
