"""Issues come from here, and pull requests go here: what crossfix needs of GitHub and GitLab."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from crossfix.delivery.forges.issue import Issue, read_feedback, read_issue

if TYPE_CHECKING:
    from crossfix.delivery.forges.sites import Site

__all__ = [
    "Forge",
    "Issue",
    "PullRequest",
    "Remark",
    "Repository",
    "RequestCommits",
    "RequestRoute",
    "Thread",
    "open_forge",
    "read_feedback",
    "read_issue",
]


@dataclass(frozen=True)
class Thread:
    url: str | None
    """The issue's present address, which differs from the given one after a transfer."""
    title: str
    body: str
    comments: list[tuple[str, str]]
    """Author and text, oldest first."""

    def as_markdown(self) -> str:
        comments = [f"## Comment by {author}\n\n{text}" for author, text in self.comments]
        return "\n\n".join(filter(None, [f"# {self.title}", self.body, *comments]))


@dataclass(frozen=True)
class Repository:
    id: int | None
    path: str
    """Its present name, which differs from the given one after a renaming."""
    default_branch: str | None
    parent: str | None
    """What it is a fork of."""


@dataclass(frozen=True)
class RequestRoute:
    """From which branch to which."""

    source: Repository
    branch: str
    target: Repository
    base: str


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    draft: bool


@dataclass(frozen=True)
class RequestCommits:
    head: str
    base: str
    """A commit of the target branch, from which the request's own commits can be told."""
    base_branch: str


@dataclass(frozen=True)
class Remark:
    """One comment of a review."""

    author: str
    text: str
    path: str | None = None
    line: int | None = None

    def as_markdown(self) -> str:
        place = f" on {self.path}{f', line {self.line}' if self.line else ''}" if self.path else ""
        return f"## Comment by {self.author}{place}\n\n{self.text}"


class Forge(Protocol):
    """One site's API. A refusal or an outage is an `InputError` that names the cause."""

    async def thread(self, project: str, number: int) -> Thread: ...

    async def repository(self, project: str) -> Repository: ...

    async def commits(self, project: str, number: int) -> RequestCommits: ...

    async def review(self, project: str, number: int) -> list[Remark]:
        """What people have said of a pull request, oldest first, without what no longer stands."""

    async def open_request(self, route: RequestRoute) -> PullRequest | None:
        """The open pull request from that branch, whatever its base."""

    async def create_draft(self, route: RequestRoute, title: str, body: str) -> PullRequest: ...

    async def describe(self, route: RequestRoute, request: PullRequest, body: str) -> None:
        """Replace the description."""


@asynccontextmanager
async def open_forge(site: "Site", notify: Callable[[str], None]) -> AsyncIterator[Forge]:
    from crossfix.delivery.forges import github, gitlab
    from crossfix.delivery.forges.client import open_client

    is_github = site.kind == "github"
    header = github.TOKEN_HEADER if is_github else gitlab.TOKEN_HEADER
    async with open_client(site, header, notify) as client:
        yield github.GitHub(client) if is_github else gitlab.GitLab(client)
