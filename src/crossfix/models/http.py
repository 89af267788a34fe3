"""HTTP, as much as model servers need. aiohttp reads a stream at a quarter of httpx's cost."""

import asyncio
import io
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

import aiohttp

from crossfix.models.failures import Failure

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4
"""Less than the five after which vLLM drops a connection, perhaps as we write to it."""
_MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.chunks]).decode(errors="replace")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _proxy(url: str) -> str | None:
    """aiohttp's own reading of the environment would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _unreachable(error: Exception) -> Failure:
    cause = getattr(error, "os_error", error)
    refused = isinstance(cause, ConnectionRefusedError)
    return Failure("unreachable", "connection refused" if refused else str(cause))


async def _bounded(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > _MOST_BYTES:
            raise Failure("refused", f"the answer is longer than {_MOST_BYTES >> 20} MiB")
        yield chunk


class Http:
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
                    proxy=_proxy(url),
                    # A redirect would take the prompt, and custom keys, to another host.
                    allow_redirects=False,
                )
            async with response:
                yield Response(response.status, response.headers, _bounded(response))
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL) as error:
            raise _unreachable(error) from None
        except aiohttp.ConnectionTimeoutError:
            raise Failure("unreachable", f"no connection in {_CONNECT_SECONDS} s") from None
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
