"""HTTP, as much as model servers need, and what their errors mean, whichever server wrote them."""

import asyncio
import io
import json
import math
import re
import socket
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any, Literal
from urllib.parse import urlsplit

import aiohttp

Kind = Literal["unreachable", "transient", "overflow", "rejected", "refused"]
"""`rejected`: the server's parser failed on what the model wrote. `refused`: for good."""

_OVERFLOW = (
    r"maximum context length|context_length_exceeded|exceed_context_size|prompt is too long"
    r"|exceeds? the (available context|maximum allowed length|context (window|length)|configured)"
    r"|exceed context limit|(longer|greater) than the (model's )?(context|maximum model) length"
    r"|cannot truncate prompt|trying to keep the first|request_too_large|model takes at most"
)
_REJECTED = (
    r"(fail\w*|unable|error) (to |while |in )?pars\w+ (the )?(input|tool|model|output|chat)"
    r"|xml (syntax|pars)|tool_use_failed|harmony|unexpected tokens?|invalid diff"
)
_BAD_REQUEST = r"jinja|raise_exception|chat template|does not support tools|insufficient_quota"


@dataclass
class Failure(Exception):
    """One failed request."""

    kind: Kind
    message: str
    status: int | None = None
    retry_after: float | None = None
    body: str = ""
    remedy: str = ""


def _message(error: Any) -> str:
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                return _message(error[key])
    return error if isinstance(error, str) else json.dumps(error)


def _kind(status: int, body: str) -> Kind:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, body, re.IGNORECASE))

    if status == 413 or (status != 429 and says(_OVERFLOW)):
        return "overflow"
    if says(_BAD_REQUEST):
        return "refused"
    rejected = says(_REJECTED) or (status == 500 and says(r"pars(e|ing)|tool.?call|xml"))
    if status in (400, 500) and rejected and not says(r"<html|<\?xml"):
        return "rejected"
    return "transient" if status in (408, 409, 425, 429) or status >= 500 else "refused"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after-ms") or headers.get("retry-after")
    if not value:
        return None
    try:
        seconds = float(value) / (1000 if "retry-after-ms" in headers else 1)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None


def from_response(status: int, body: str, headers: Mapping[str, str]) -> Failure:
    try:
        message = _message(json.loads(body))
    except ValueError:
        message = body
    if "location" in headers:
        message = f"redirected to {headers['location']}"
    body = body[:20_000]
    return Failure(_kind(status, body), message, status, _retry_after(headers), body)


def from_event(event: Mapping[str, Any]) -> Failure:
    """An error that arrived under HTTP 200."""
    error = event.get("error") or event
    code = error.get("code") if isinstance(error, dict) else None
    body = json.dumps(error)
    invalid = re.search("invalid_request|BadRequest", body)
    status = code if isinstance(code, int) and code >= 400 else 400 if invalid else 500
    return from_response(status, body, {})


_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4
"""Less than the five after which vLLM drops a connection, perhaps as we write to it."""
_MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    bypass: str = ""
    """How to go around the proxy, if one may have written this answer itself."""

    async def failure(self) -> Failure:
        """What an answer other than 200 means."""
        text = await self.text()
        failure = from_response(self.status, text, self.headers)
        # A model server's own errors are JSON.
        if self.status in (403, 407, 502, 503, 504) and not text.lstrip().startswith("{"):
            failure.remedy = self.bypass
        return failure

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.chunks]).decode(errors="replace")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _exempt(host: str, no_proxy: str) -> bool:
    """As curl reads it: addresses by range, and names by their last labels."""
    entries = no_proxy.lower().replace(",", " ").split()
    try:
        address = ip_address(host)
    except ValueError:
        return any(f".{host.rstrip('.')}".endswith(f".{entry.strip('.')}") for entry in entries)
    for entry in entries:
        with suppress(ValueError):
            if address in ip_network(entry.strip("[]"), strict=False):
                return True
    return False


@cache
def proxy_for(url: str) -> str | None:
    """aiohttp's own reading of the environment would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if is_loopback(host := parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc) or _exempt(host, proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _bypass(url: str) -> str:
    if not (proxy := proxy_for(url)):
        return ""
    parts, address = urlsplit(url), proxy.partition("://")[2].rpartition("@")[2].rstrip("/")
    return (
        f"the request went to the proxy {address}: "
        f"add {parts.hostname} to no_proxy, or correct {parts.scheme}_proxy"
    )


def _unreachable(error: Exception, url: str) -> Failure:
    cause = getattr(error, "os_error", error)
    problem, remedy = str(cause), _bypass(url)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        # Its own text has the proxy's URL, which may hold a password.
        problem = f"a proxy refused the connection with HTTP {error.status}"
    elif isinstance(error, aiohttp.InvalidURL):
        problem = "an address is malformed"
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        problem = f"no connection in {_CONNECT_SECONDS} s"
        remedy = remedy or "check the address, and any firewall or VPN"
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", error.certificate_error)
        problem = f"its certificate is not trusted ({why})"
        remedy = "name your authority's certificates in SSL_CERT_FILE"
    elif isinstance(error, aiohttp.ClientSSLError):
        problem, remedy = f"TLS failed ({cause})", "if the server has no TLS, use http://"
    elif isinstance(cause, socket.gaierror):
        problem, remedy = "the host's name is unknown", remedy or "check its spelling, and any VPN"
    elif isinstance(cause, ConnectionRefusedError):
        problem = "connection refused"
    return Failure("unreachable", problem, remedy=remedy)


async def _bounded(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > _MOST_BYTES:
            raise Failure("refused", f"the answer is longer than {_MOST_BYTES >> 20} MiB")
        yield chunk


class Http:
    """One pool of connections. aiohttp reads a stream at a quarter of httpx's cost."""

    def __init__(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector)

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> AsyncIterator[Response]:
        """A GET, or a POST of `body`. Leaving early closes the connection, which stops a model."""
        limits = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence)
        try:
            # `sock_read` does not cover a server that stops reading the request.
            async with asyncio.timeout(silence + _CONNECT_SECONDS):
                response = await self._session.request(
                    "POST" if body else "GET",
                    url,
                    headers=headers,
                    # Plain bytes over 1 MiB draw a warning.
                    data=aiohttp.BytesIOPayload(io.BytesIO(body)) if body else None,
                    timeout=limits,
                    proxy=proxy_for(url),
                    # A redirect would take the prompt, and custom keys, to another host.
                    allow_redirects=False,
                )
            async with response:
                # Through a tunnel, only the server can answer.
                bypass = "" if url.startswith("https:") else _bypass(url)
                yield Response(response.status, response.headers, _bounded(response), bypass)
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ClientHttpProxyError,
            aiohttp.ConnectionTimeoutError,
            aiohttp.InvalidURL,
        ) as error:
            raise _unreachable(error, url) from None
        except TimeoutError:
            problem = f"it sent nothing for {silence:g} s; if it is only slow, raise model.timeout"
            raise Failure("transient", problem) from None
        except aiohttp.ClientResponseError as error:
            # Its own text has the URL, which for a proxy may hold a password.
            raise Failure("transient", error.message) from None
        except aiohttp.ClientError:
            raise Failure("transient", "the connection was lost") from None

    async def aclose(self) -> None:
        await self._session.close()
