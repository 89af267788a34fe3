"""Opens the right forge for a site."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from crossfix.core.errors import InputError
from crossfix.delivery.forges import github, gitlab
from crossfix.delivery.forges.base import Forge
from crossfix.delivery.forges.client import open_client
from crossfix.delivery.forges.sites import Site, parse_issue_url, signed_in


@asynccontextmanager
async def open_forge(site: Site, notify: Callable[[str], None]) -> AsyncIterator[Forge]:
    is_github = site.kind == "github"
    header = github.TOKEN_HEADER if is_github else gitlab.TOKEN_HEADER
    async with open_client(site, header, notify) as client:
        yield github.GitHub(client) if is_github else gitlab.GitLab(client)


async def download_issue(url: str, notify: Callable[[str], None]) -> tuple[str, str]:
    """The issue with its comments as Markdown, and its present URL."""
    address = parse_issue_url(url)
    site = address.project.site
    async with open_forge(signed_in(site), notify) as forge:
        thread = await forge.thread(address.project.path, address.number)
    with suppress(InputError):
        present = parse_issue_url(thread.url or url)
        if present.project.site == site:
            address = present
    return thread.as_markdown(), address.url
